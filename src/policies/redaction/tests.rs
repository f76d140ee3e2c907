use std::rc::Rc;

use regex::Regex;

use super::*;

const ANN: Key = Key([1; 16]);
const PEM: &str =
    "-----BEGIN PRIVATE KEY-----\nMIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7\n-----END PRIVATE KEY-----";

fn redaction() -> Rc<Redaction> {
    Rc::new(Redaction::new(RedactionOptions::default()).unwrap())
}

/// A placeholder that cannot be restored becomes `?`.
fn apply(text: &str, edits: &Edits) -> String {
    let mut units: Vec<u16> = text.encode_utf16().collect();
    let replacements: Vec<_> = edits.replacements.split_terminator('\0').collect();
    for (span, new) in edits.spans.chunks(2).zip(replacements).rev() {
        units.splice(span[0] as usize..span[1] as usize, if new.is_empty() { "?" } else { new }.encode_utf16());
    }
    String::from_utf16(&units).unwrap()
}

fn redact_with(redaction: &Rc<Redaction>, principal: Key, text: &str) -> (String, Placeholders) {
    let mut placeholders = Placeholders::default();
    (apply(text, &placeholders.redact(redaction, principal, text, &[])), placeholders)
}

fn redact(text: &str) -> (String, Placeholders) {
    redact_with(&redaction(), ANN, text)
}

fn restore(placeholders: &Placeholders, text: &str) -> String {
    apply(text, &placeholders.restore(text))
}

/// What a provider sees, without the ids. It also checks the way back.
fn seen(text: &str) -> String {
    static PLACEHOLDER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?:\[|%5B)([A-Z_]+)_[a-z]{8}(?:\]|%5D)").unwrap());
    let (sent, placeholders) = redact(text);
    assert_eq!(restore(&placeholders, &sent), text);
    PLACEHOLDER.replace_all(&sent, "<$1>").into_owned()
}

#[test]
fn finds_a_value_after_any_escape_or_underscore() {
    let key = format!("sk-{}", "a1B".repeat(8));
    let values = [(&*key, "API_KEY"), ("4111111111111111", "CARD"), ("415-555-0132", "PHONE")];
    for before in ["\x1b[1;32m", "\\u001b[0m", "\x1b[K", "%20", "%3D", "%2520", "\\n", "\\\\n", "\\u003e", "a_", "见"]
    {
        for (value, label) in values {
            assert_eq!(seen(&format!("{before}{value}\x1b[0m")), format!("{before}<{label}>\x1b[0m"));
        }
    }
    assert_eq!(seen("\x1b[32mann@example.com to%20bob@example.com"), "\x1b[32m<EMAIL> to%20<EMAIL>");
    assert_eq!(seen("?to=ann%2Bx%40example.com&a"), "?to=<EMAIL>&a");
}

#[test]
fn finds_secrets_in_assignments_and_urls() {
    let lines = [
        ("AWS_SECRET_ACCESS_KEY=@", "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"),
        ("SESSION_SECRET=@", "keyboardcat"),
        ("A=1\r\nexport DB_PASSWORD='@'\r\n", "two words"),
        ("DB_PASS=@ # the database", "a8(f$k[2;&x"),
        ("  POSTGRES_PASSWORD: @", "swordfish"),
        ("aws_secret_access_key = @", "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"),
        ("password: @", "hunter22"),
        (r#"{"client_secret":"@","a":1}"#, "Zx81-kq0_77aa"),
        (r#"{"file":"A=1\nJWT_SECRET=@\nB=2"}"#, "not-so-random"),
        (r#"{"file":"JWT_SECRET=\"@\"\n"}"#, "not so random"),
        ("const apiKey = '@'", "9f86d081884c7d659a2feaa0c55ad015"),
        ("postgres://app:@\u{40}db.example.com/main", "s3cr3t%21"),
        ("https://example.com/a?access_token=@&b=1", "2YotnFZFEjr1zCsicMWpAA"),
        ("Server=db;Password=@;Pooling=true", "Tr0ub4dor!"),
        ("Authorization: Bearer @", "mF_9.B5f-4.1JqM2YotnFZFEjr1"),
    ];
    for (line, value) in lines {
        assert_eq!(seen(&line.replacen('@', value, 1)), line.replacen('@', "<SECRET>", 1));
    }
}

#[test]
fn leaves_code_and_examples_alone() {
    let lines = [
        "const password = process.env.DB_PASSWORD",
        "secret: Uint8Array",
        "fn open(password : *const u16) { let secret = agreement::agree(&a); }",
        "pub const STABLE_SECRET: _bindgen_ty_3 = 34;",
        "const REGISTERED_RING = 2147483648;",
        "resumptionToken: onLastEventIdUpdate",
        "token = await getToken(user1)",
        "API_KEY=your-api-key DB_PASSWORD=${DB_PASSWORD} SECRET=<secret> TOKEN=$TOKEN",
        r#"{"password":"Mot de passe","key":"9f86d081884c7d659a2feaa0c55ad015","nextPageToken":"2YotnFZFEjr1zCsicMWpAA"}"#,
        "const STORAGE_KEY = 'user-settings-v2'",
        r#"{"@inquirer/password":"^5.3.2"} amqp://guest:guest@localhost"#,
        "POSTGRES_PASSWORD=postgres",
        "PWD=/home/ann MAX_TOKENS=100000",
        "postgres://user:password@localhost http://localhost:8080/a",
        "icon@2x.png react@18.2.0.patch git@github.com:a/b .sk-folding-cube-delay",
        "if (a.startsWith('-----BEGIN PRIVATE KEY-----') && a.endsWith('-----END PRIVATE KEY-----'))",
    ];
    lines.into_iter().for_each(|line| assert_eq!(seen(line), line));
}

#[test]
fn leaves_coordinates_series_and_time_stamps_alone() {
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..300 {
        let (year, small, day) = (random.u32(1900..2700), random.u32(0..60), random.u32(10..29));
        let lines = [
            format!("+{}.{:06} -{small}.5", random.u32(1..180), random.u32(..1_000_000)),
            format!("{year} {} {} {} {}", year + 1, year + 2, year + 3, year + 4),
            format!("202503{day}09{small:02}{day}_step.sql 1.0.0+202503{day} 17{:011}", random.u64(..10u64.pow(11))),
            format!("+2025-03-{day} {}.{small}", random.u64(4 * 10u64.pow(15)..5 * 10u64.pow(15))),
        ];
        lines.iter().for_each(|line| assert_eq!(&seen(line), line));
    }
}

#[test]
fn lets_the_words_before_a_number_decide() {
    assert_eq!(seen("+1.4155550132, Phone: +1.4155550133"), "+1.4155550132, Phone: <PHONE>");
    assert_eq!(seen("675900000000, card 675900000018"), "675900000000, card <CARD>");
}

#[test]
fn redacts_a_value_wherever_it_recurs() {
    assert_eq!(seen("x4111111111111111y\0 4111111111111111"), "x<CARD>y\0 <CARD>");
    assert_eq!(seen("SECRET=a/b+c=d1\n?q=a%2Fb%2Bc%3Dd1 is a/b+c=d1"), "SECRET=<SECRET>\n?q=<SECRET> is <SECRET>");
    let many: String = (10..40).map(|at| format!("415-555-01{at} x415-555-01{at}x ")).collect();
    assert_eq!(seen(&many), "<PHONE> x<PHONE>x ".repeat(30));
}

#[test]
fn finds_a_restored_value_in_its_principals_later_requests_and_restores_none_from_memory() {
    let redaction = redaction();
    let (sent, placeholders) = redact_with(&redaction, ANN, "SESSION_SECRET=keyboardcat");
    let placeholder = &sent["SESSION_SECRET=".len()..];
    let reply = restore(&placeholders, &format!("It is {placeholder}"));
    assert_eq!(redact_with(&redaction, ANN, &reply).0, format!("It is {placeholder}"));
    assert_eq!(redact_with(&redaction, Key([2; 16]), &reply).0, "It is keyboardcat");
    assert_eq!(restore(&redact_with(&redaction, ANN, "Hello").1, placeholder), "?");
}

#[test]
fn restores_a_placeholder_however_it_is_spelled() {
    let (sent, placeholders) = redact("ann+x@example.com");
    let bare = sent.trim_matches(['[', ']']);
    for spelling in [sent.to_uppercase(), sent.to_lowercase(), bare.into(), format!("\\[{bare}\\]")] {
        assert_eq!(restore(&placeholders, &format!("a_{spelling}.")), "a_ann+x@example.com.");
    }
    assert_eq!(restore(&placeholders, &format!("?to=%5b{bare}%5D")), "?to=ann%2Bx%40example.com");
    assert_eq!(restore(&placeholders, &sent.replace("EMAIL", "MAIL")), "[MAIL_?]");
    assert_eq!(
        restore(&placeholders, "[CARD_bcdfghjk] [OTHER_bcdfghjk] EMAIL_settings"),
        "? [OTHER_bcdfghjk] EMAIL_settings"
    );
}

#[test]
fn escapes_a_value_for_where_it_stands() {
    let once = |key: &str| serde_json::json!({ "a": [1, "b"], "key": key }).to_string();
    let places: [&dyn Fn(&str) -> String; 4] =
        [&|key| format!("It is \"{key}\""), &once, &|key| once(&once(key)), &|key| {
            format!("```json\n{}\n```", once(key))
        }];
    for from in places {
        let (sent, placeholders) = redact(&from(PEM));
        let placeholder = &sent[sent.find("[PRIVATE").unwrap()..][.."[PRIVATE_KEY_bcdfghjk]".len()];
        for to in places {
            assert_eq!(restore(&placeholders, &to(placeholder)), to(PEM));
        }
    }
}

#[test]
fn reads_a_backslash_as_an_escape_only_in_json() {
    assert_eq!(seen(r"CORP\bob@corp.com"), r"CORP\<EMAIL>");
    assert_eq!(seen(r#"["CORP\\bob@corp.com","a\nbob@corp.com"]"#), r#"["CORP\\<EMAIL>","a\n<EMAIL>"]"#);
    let (sent, placeholders) = redact(r#"{"to":"jos\u00e9@example.com"}"#);
    assert_eq!(restore(&placeholders, &sent), r#"{"to":"josé@example.com"}"#);
}

#[test]
fn leaves_its_own_placeholders_be() {
    let patterns = vec![("CODE".into(), "[A-Z]{4,}".into())];
    let redaction = Rc::new(Redaction::new(RedactionOptions { patterns, ..Default::default() }).unwrap());
    let (sent, mut placeholders) = redact_with(&redaction, ANN, "ann@example.com ABCDE");
    assert!(placeholders.redact(&redaction, ANN, &sent, &[]).spans.is_empty());
}

#[test]
fn gives_back_any_mix_of_values_and_syntax() {
    let pieces = [
        "ann@example.com",
        "4111111111111111",
        "+44 20 7946 0958",
        "PASSWORD=",
        "a1b2c3d4",
        "token: ",
        "://u:",
        "@",
        "%40",
        "%20",
        "\\u",
        "00e9",
        "\\",
        "n",
        "\"",
        "{",
        ":",
        ",",
        "[",
        "\n",
        "\0",
        " ",
        "_",
        "é",
        "😀",
        "\u{fffd}",
        "\x1b[0m",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let text: String = (0..random.usize(1..12)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        let (sent, placeholders) = redact(&text);
        let restored = restore(&placeholders, &sent);
        // JSON has several spellings of one text, and a value comes back in the shortest.
        assert!(restored == text || (text.contains('\\') && text.contains('"')), "{text:?} came back as {restored:?}");
    }
}

#[test]
fn finds_a_recurrence_among_many_values_at_any_offset() {
    let many: String = (10..40).map(|at| format!("+44 20 7946 09{at}, ")).collect();
    for offset in 0..40 {
        let padding = "x".repeat(offset);
        let expected = format!("{}x{padding}<PHONE>", "<PHONE>, ".repeat(30));
        assert_eq!(seen(&format!("{many}x{padding}+44 20 7946 0917")), expected);
    }
}

#[test]
fn finds_a_key_or_an_address_at_any_offset() {
    let key = format!("AKIA{}", "A2".repeat(8));
    for offset in 0..140 {
        for (value, label) in [(&*key, "API_KEY"), ("93.184.216.34", "IP_ADDRESS")] {
            let padding = " ".repeat(offset);
            assert_eq!(seen(&format!("{padding}{value}")), format!("{padding}<{label}>"));
        }
    }
}
