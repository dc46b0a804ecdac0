//! The committed header is the one that cbindgen generates.

use std::path::Path;

#[test]
fn header_matches_generated() {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR"));
    let config = cbindgen::Config::from_file(directory.join("cbindgen.toml")).unwrap();
    let builder = cbindgen::Builder::new().with_config(config);
    let mut generated = Vec::new();
    builder.with_src(directory.join("src/lib.rs")).generate().unwrap().write(&mut generated);
    let path = directory.join("include/lambdafair.h");
    if std::env::var_os("UPDATE_HEADER").is_some() {
        std::fs::write(&path, &generated).unwrap();
    }
    let is_current = std::fs::read(path).unwrap() == generated;
    assert!(is_current, "run UPDATE_HEADER=1 cargo test -p lambdafair-capi");
}
