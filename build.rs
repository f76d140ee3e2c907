use std::{env, fs, io, path::Path};

fn main() -> io::Result<()> {
    #[cfg(feature = "node")]
    napi_build::setup();

    // Linked into the engine, the library would bring every language, which takes half a megabyte.
    let out = env::var_os("OUT_DIR").expect("Cargo sets it");
    fs::write(Path::new(&out).join("stop-words.txt"), stop_words::get("en").join("\n"))
}
