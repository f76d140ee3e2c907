//! Generates js/protocol.ts, the host's side of every effect. `UPDATE_PROTOCOL=1 cargo test protocol` rewrites it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use crate::engine::{Hook, Order, Progress, effects, tool_call, tool_run};
use crate::wire::{Declaration, Field, Group, Packet, Performer, Shape, Typed};
use crate::{policies, toolkit, tools};

fn groups() -> Vec<Group> {
    let of_builtins =
        policies::KINDS.iter().chain(crate::context::KINDS).chain(tools::KINDS).flat_map(|kind| kind.effects);
    let mut groups: Vec<_> = effects::GROUPS.iter().chain(of_builtins).copied().collect();
    groups.extend([tool_call::EFFECTS, tool_run::EFFECTS, toolkit::approval::EFFECTS]);
    groups.sort_by_key(|group| group.name);
    groups.dedup_by_key(|group| group.name);
    groups
}

/// What crosses as JSON outside an effect.
fn tool_shapes() -> [Shape; 9] {
    use toolkit::approval::{inbox, provenance, resume, tickets};
    [
        tool_call::Naming::shape(),
        tool_call::Route::shape(),
        resume::StoredPause::shape(),
        resume::Resumption::shape(),
        tickets::Ticket::shape(),
        inbox::InboxQuery::shape(),
        inbox::Ruling::shape(),
        provenance::Trust::shape(),
        tickets::Redeemed::shape(),
    ]
}

fn camel_case(name: &str) -> String {
    let capitalised = |word: &str| word[..1].to_uppercase() + &word[1..];
    let name: String = name.split('_').map(capitalised).collect();
    name[..1].to_lowercase() + &name[1..]
}

fn comment(doc: &str, indent: &str) -> String {
    if doc.is_empty() { String::new() } else { format!("{indent}/**{doc} */\n") }
}

/// The most numbers and texts that a value takes.
fn width(shape: &Shape) -> usize {
    match shape {
        Shape::Nothing => 0,
        Shape::Optional(inner) => 1 + width(inner),
        Shape::Record { fields, .. } => fields.iter().map(|field| width(&field.shape)).sum(),
        _ => 1,
    }
}

/// The declarations of the named types, by name.
#[derive(Default)]
struct Types(BTreeMap<&'static str, String>);

impl Types {
    fn of(&mut self, shape: &Shape) -> String {
        let (name, declaration) = match shape {
            Shape::Nothing => return "void".into(),
            Shape::Number => return "number".into(),
            Shape::Flag => return "boolean".into(),
            Shape::Text => return "string".into(),
            Shape::Error | Shape::Unknown => return "unknown".into(),
            // Even `undefined` can be thrown.
            Shape::Optional(inner) if matches!(**inner, Shape::Error) => {
                return "{ error: unknown } | undefined".into();
            }
            Shape::Optional(inner) => return self.of(inner) + " | undefined",
            Shape::List(inner) => return format!("Array<{}>", self.of(inner)),
            Shape::Json(inner) => return self.of(inner),
            Shape::Choice { name, variants } => {
                let words = variants.iter().map(|word| format!("'{word}'")).collect::<Vec<_>>().join(", ");
                let list = format!("export const {name}Values = [{words}] as const\n");
                (name, list + &format!("export type {name} = (typeof {name}Values)[number]\n"))
            }
            Shape::Record { name, doc, fields } => {
                let fields: String = fields.iter().map(|field| self.property(field)).collect();
                (name, format!("{}export interface {name} {{\n{fields}}}\n", comment(doc, "")))
            }
        };
        let earlier = self.0.insert(name, declaration.clone());
        assert!(earlier.is_none_or(|earlier| earlier == declaration), "two types are named {name}");
        (*name).into()
    }

    fn property(&mut self, Field { name, doc, shape }: &Field) -> String {
        let optional = if matches!(shape, Shape::Optional(_)) { "?" } else { "" };
        format!("{}  {}{optional}: {}\n", comment(doc, "  "), camel_case(name), self.of(shape))
    }

    /// An expression that reads a value from `wire`.
    fn read(&mut self, shape: &Shape) -> String {
        match shape {
            Shape::Number => "wire.number()".into(),
            Shape::Flag => "wire.number() !== 0".into(),
            Shape::Text => "wire.text()".into(),
            Shape::Error => "task.errorAt(wire.number())".into(),
            Shape::Optional(inner) if matches!(**inner, Shape::Error) => {
                format!("wire.number() === 0 ? undefined : {{ error: {} }}", self.read(inner))
            }
            Shape::Optional(inner) => format!("wire.number() === 0 ? undefined : {}", self.read(inner)),
            Shape::Json(inner) => format!("JSON.parse(wire.text()) as {}", self.of(inner)),
            Shape::Choice { name, .. } => format!("{name}Values[wire.number()] as {name}"),
            Shape::Record { fields, .. } => {
                let field = |field: &Field| format!("{}: {}", camel_case(field.name), self.read(&field.shape));
                format!("{{ {} }}", fields.iter().map(field).collect::<Vec<_>>().join(", "))
            }
            Shape::Nothing | Shape::Unknown | Shape::List(_) => unreachable!("{shape:?} is no argument"),
        }
    }
}

/// Statements that write `value` to `wire`.
fn write(shape: &Shape, value: &str) -> String {
    match shape {
        Shape::Nothing => String::new(),
        Shape::Number => format!("wire.putNumber({value}); "),
        Shape::Flag => format!("wire.putNumber({value} ? 1 : 0); "),
        Shape::Text => format!("wire.putText({value}); "),
        Shape::Error => format!("wire.putNumber(task.errorId({value})); "),
        Shape::Optional(inner) => {
            let present = if matches!(**inner, Shape::Error) { format!("{value}.error") } else { value.into() };
            format!("if ({value} == null) wire.putNumber(0); else {{ wire.putNumber(1); {}}} ", write(inner, &present))
        }
        Shape::Json(_) => format!("wire.putJson({value}); "),
        Shape::Choice { name, .. } => format!("wire.putNumber({name}Values.indexOf({value})); "),
        Shape::Record { fields, .. } => {
            fields.iter().map(|field| write(&field.shape, &format!("{value}.{}", camel_case(field.name)))).collect()
        }
        Shape::Unknown | Shape::List(_) => unreachable!("{shape:?} crosses only as JSON"),
    }
}

/// An effect's method in its group's interface, and its entry in the table.
fn effect(types: &mut Types, group: &Group, Declaration { id, effect, answer }: &Declaration) -> (String, String) {
    let Shape::Record { name, doc, fields } = effect else { unreachable!("an effect is a record") };
    assert!(width(effect).max(width(answer)) < Packet::CAPACITY, "{name} is too large for a packet: use Json");
    let mut parameters: Vec<_> =
        fields.iter().map(|field| format!("{}: {}", camel_case(field.name), types.of(&field.shape))).collect();
    let mut arguments: Vec<_> = fields.iter().map(|field| types.read(&field.shape)).collect();
    let mut performer = format!("(task as unknown as {})", group.name);
    if group.performer == Performer::Builtin {
        parameters.insert(0, "call: Call".into());
        arguments.insert(0, "task".into());
        performer = format!("(task.effectsAt(wire.number()) as {}<unknown>)", group.name);
    }
    let (name, result) = (camel_case(name), types.of(answer));
    let method = format!("{}  {name}({}): Later<{result}>\n", comment(doc, "  "), parameters.join(", "));
    let perform = format!("perform: (task, wire) => {performer}.{name}({})", arguments.join(", "));
    let answer = format!("answer(task, wire, value: {result}) {{ {}}}", write(answer, "value"));
    (method, format!("  [{id}, {{\n    {perform},\n    {answer},\n  }}],\n"))
}

fn generate() -> Result<String, std::fmt::Error> {
    let (mut types, mut ids) = (Types::default(), BTreeSet::new());
    let (mut interfaces, mut table) = (String::new(), String::new());
    for group in groups() {
        let generic = if group.performer == Performer::Builtin { "<Call>" } else { "" };
        writeln!(interfaces, "\nexport interface {}{generic} {{", group.name)?;
        for declaration in (group.effects)() {
            assert!(ids.insert(declaration.id), "another effect has the name or number of {declaration:?}");
            let (method, entry) = effect(&mut types, &group, &declaration);
            interfaces += &method;
            table += &entry;
        }
        interfaces += "}\n";
    }
    for shape in [Hook::shape(), Order::shape(), Progress::shape()].into_iter().chain(tool_shapes()) {
        types.of(&shape);
    }
    let mut file = String::from("// Generated from the engine's declarations by src/protocol.rs. Do not edit.\n\n");
    writeln!(file, "import type {{ Effect, Later, Wire }} from './wire.js'\n")?;
    writeln!(file, "export const PACKET_CAPACITY = {}\n", Packet::CAPACITY)?;
    writeln!(file, "{}{interfaces}", types.0.into_values().collect::<Vec<_>>().join("\n"))?;
    let progress = write(&Progress::shape(), "value");
    writeln!(file, "export function putProgress(wire: Wire, value: Progress): void {{ {progress}}}\n")?;
    writeln!(file, "export const EFFECTS: ReadonlyMap<number, Effect> = new Map<number, Effect>([\n{table}])")?;
    Ok(file)
}

#[test]
fn the_generated_file_is_current() {
    let (path, generated) = (concat!(env!("CARGO_MANIFEST_DIR"), "/js/protocol.ts"), generate().unwrap());
    if std::env::var_os("UPDATE_PROTOCOL").is_some() {
        std::fs::write(path, &generated).unwrap();
    }
    let current = std::fs::read_to_string(path).unwrap().replace("\r\n", "\n");
    assert!(current == generated, "js/protocol.ts is out of date: run `UPDATE_PROTOCOL=1 cargo test protocol`");
}
