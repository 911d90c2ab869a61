use std::process::Command;

fn main() {
    println!("cargo:rustc-env=STEPS={}", engine::steps(6));
    let compile = "pimcc $CFLAGS -O2 -fPIC -c src/triple.c -o \"$OUT_DIR/triple.o\" && \
                   llvm-ar rcs \"$OUT_DIR/libtriple.a\" \"$OUT_DIR/triple.o\"";
    assert!(Command::new("sh").args(["-c", compile]).status().unwrap().success());
    println!("cargo:rustc-link-search={}", std::env::var("OUT_DIR").unwrap());
    println!("cargo:rustc-link-lib=static=triple");
    println!("cargo:rerun-if-changed=src/triple.c");
}
