use serde_json::json;

use super::*;

const SAMPLE: &str = "\
x-capped: &capped
  name: policy
  version: 1.0.0
  parameters: { max: 100, tags: [a, 'b', \"c\"], deep: { er: ~ } }
tools:
  stock: {}
  middleware:
    audit: { component: app }
agents:
  Clerk:
    tools:
      stock:
        middlewareMergeMode: append
        middleware: [*capped, { <<: *capped, parameters: { max: 1 } }]
environments:
  local:
    tools:
      middleware: [audit] # outermost
      stock:
        middleware:
          - audit
";

fn catalog() -> Catalog {
    let command = json!({ "path": ["adjust"], "parameters": {}, "errors": {}, "stdin": false, "outputs": [] });
    let catalog = json!({
        "shapes": [{ "name": "stock", "commands": [command] }],
        "tools": 1,
        "middleware": [
            { "name": "policy", "aliases": [], "version": "1.0.0", "kind": "typed", "wraps": 0 },
            { "name": "audit", "aliases": [], "version": "0.0.0", "kind": "universal" },
        ],
    });
    serde_json::from_value(catalog).unwrap()
}

#[test]
fn resolves_anchors_and_merges() {
    let (manifest, problems) = Manifest::load(SAMPLE.as_bytes(), catalog());
    assert_eq!(problems, BTreeSet::new());
    let resolved = manifest.resolve("Clerk", None).unwrap();
    let installations =
        resolved.tools[0].layers.iter().map(|layer| &manifest.document.installations[layer.installation]);
    let limits: Vec<_> = installations.map(|each| each.parameters.as_ref().map(|given| given["max"].clone())).collect();
    assert_eq!(limits, [None, Some(json!(100)), Some(json!(1))]);
}

/// A damaged manifest either resolves, or has problems that point into it.
#[test]
fn survives_any_damage() {
    const PIECES: &[&str] = &[
        "*capped",
        "&capped ",
        "<<: ",
        "- ",
        ": ",
        "? ",
        "[",
        "]",
        "{",
        "}",
        "\n",
        "\r",
        "\t",
        "  ",
        "---\n",
        "...\n",
        "#",
        "'",
        "\"",
        "!!binary ",
        "!x ",
        "|\n",
        ">-\n",
        "~",
        ".nan",
        "1e999",
        "18446744073709551616",
        "\u{feff}",
        "\0",
        "é",
        "%YAML 1.2\n",
        "middleware",
        "audit",
        "\\ud800",
    ];
    let mut random = fastrand::Rng::with_seed(7);
    let mut loaded = 0;
    for _ in 0..3000 {
        let mut bytes = SAMPLE.as_bytes().to_vec();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..=bytes.len());
            let end = (at + random.usize(..12)).min(bytes.len());
            let from = random.usize(..SAMPLE.len());
            let (range, piece) = match random.u8(..4) {
                0 => (at..end, Vec::new()),
                1 => (at..at, random.choice(PIECES).unwrap().as_bytes().to_vec()),
                2 => (at..end, vec![random.u8(..)]),
                _ => (at..at, SAMPLE.as_bytes()[from..(from + 40).min(SAMPLE.len())].to_vec()),
            };
            bytes.splice(range, piece);
        }
        let (manifest, problems) = Manifest::load(&bytes, catalog());
        let lines = bytes.iter().filter(|byte| b"\r\n".contains(byte)).count() as u64 + 2;
        let shown = String::from_utf8_lossy(&bytes);
        assert!(problems.iter().all(|problem| (1..=lines).contains(&problem.place.line)), "{shown}\n{problems:?}");
        if problems.is_empty() {
            loaded += 1;
            let environment = manifest.document.environments.first().map(|each| each.name.as_str());
            for agent in &manifest.document.agents {
                assert!(manifest.resolve(&agent.name, environment).is_ok(), "{shown}");
            }
        }
    }
    assert!(loaded > 50, "only {loaded} damaged manifests reached the resolver");
}
