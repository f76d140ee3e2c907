//! Writes a `tracing` event as one line. Whatever a value holds, it cannot end the line or steer a terminal.

use std::cell::RefCell;
use std::fmt::{self, Write};
use std::io::IsTerminal;
use std::sync::LazyLock;

use serde::Deserialize;
use tracing::field::{Field, Visit};
use tracing::{Dispatch, Event, Level, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::store::Millis;

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[default]
    Json,
    Pretty,
}

#[derive(Default)]
struct Line {
    format: Format,
    time: Millis,
    call_id: u64,
    text: String,
}

thread_local! {
    static LINE: RefCell<Line> = RefCell::default();
}

impl Format {
    pub fn for_stderr() -> Self {
        if std::io::stderr().is_terminal() { Self::Pretty } else { Self::Json }
    }

    /// The line for the event that `emit` raises. The host writes it, so it keeps its place among the host's output.
    pub fn capture(self, time: Millis, call_id: u64, emit: impl FnOnce()) -> String {
        static DISPATCH: LazyLock<Dispatch> = LazyLock::new(|| tracing_subscriber::registry().with(LineLayer).into());
        LINE.set(Line { format: self, time, call_id, text: String::with_capacity(256) });
        tracing::dispatcher::with_default(&DISPATCH, emit);
        LINE.take().text
    }
}

struct LineLayer;

impl<S: Subscriber> Layer<S> for LineLayer {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        LINE.with_borrow_mut(|line| {
            line.open(*event.metadata().level());
            event.record(line);
            line.text.push_str(if line.format == Format::Json { "}\n" } else { "\n" });
        });
    }
}

impl Line {
    fn push(&mut self, text: fmt::Arguments<'_>) {
        self.text.write_fmt(text).expect("writing to a string does not fail");
    }

    fn open(&mut self, level: Level) {
        let (time, call_id) = (self.time, self.call_id);
        if self.format == Format::Pretty {
            let (hours, minutes, seconds) = (time / 3_600_000 % 24, time / 60_000 % 60, time / 1_000 % 60);
            let millis = time % 1_000;
            return self.push(format_args!("{hours:02}:{minutes:02}:{seconds:02}.{millis:03}Z {level:5} {call_id:x}"));
        }
        let level = match level {
            Level::ERROR => "error",
            Level::WARN => "warn",
            _ => "info",
        };
        self.push(format_args!(r#"{{"level":"{level}","time":{time},"name":"hookline","callId":"{call_id:x}""#));
    }

    fn key(&mut self, field: &Field) {
        let (before, after) = if self.format == Format::Json { (",\"", "\":") } else { (" ", "=") };
        self.text.extend([before, field.name(), after]);
    }
}

/// Control characters, line separators, and the marks that reorder text on screen.
fn is_unsafe(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

impl Visit for Line {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.key(field);
        let is_word =
            !value.is_empty() && value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
        if is_word {
            let quote = if self.format == Format::Json { "\"" } else { "" };
            return self.text.extend([quote, value, quote]);
        }
        self.text.push('"');
        for character in value.chars() {
            match character {
                '"' | '\\' => self.text.extend(['\\', character]),
                '\n' => self.text.push_str("\\n"),
                _ if is_unsafe(character) => self.push(format_args!("\\u{:04x}", u32::from(character))),
                _ => self.text.push(character),
            }
        }
        self.text.push('"');
    }

    /// Numbers, flags, and the message, which is one of our own words.
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        match (field.name(), self.format) {
            ("message", Format::Json) => self.push(format_args!(r#","msg":"{value:?}""#)),
            ("message", Format::Pretty) => self.push(format_args!(" {value:?}")),
            _ => {
                self.key(field);
                self.push(format_args!("{value:?}"));
            }
        }
    }
}
