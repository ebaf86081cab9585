//! Builds the *fronts*: three small libraries with the names and the symbol versions of NVIDIA's. They
//! hold no logic. As the loader binds one of their functions, it asks this crate's library for it.

use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

const HEAD: &str = r#"
void* warpline_find(const char* name, int runtime);
int warpline_lacks(const char* name);
#define CALL(name) \
    static int lacks_##name(void) { return warpline_lacks(#name); } \
    static void* find_##name(void) { \
        void* found = warpline_find(#name, RUNTIME); \
        return found ? found : (void*)lacks_##name; \
    } \
    int name(void) __attribute__((ifunc("find_" #name)));
"#;

type Result = std::result::Result<(), Box<dyn Error>>;

fn main() -> Result {
    println!("cargo::rerun-if-changed=names");
    if env::var("CARGO_CFG_TARGET_OS")? != "linux" {
        return Ok(());
    }
    let out = PathBuf::from(env::var("OUT_DIR")?);
    // The fronts need only its name and its symbols, and this crate is not built yet.
    let core = "libwarpline_driver.so";
    link(&out, core, "void warpline_find(void) {}\nvoid warpline_lacks(void) {}", &[])?;
    for (file, list, runtime) in [
        ("libcuda.so.1", "driver", 0),
        ("libcudart.so.12", "runtime", 12),
        ("libcudart.so.13", "runtime", 13),
    ] {
        let mut text = format!("#define RUNTIME {runtime}{HEAD}");
        for name in fs::read_to_string(format!("names/{list}.txt"))?.lines() {
            writeln!(text, "CALL({name})")?;
        }
        let version = if runtime == 0 { "" } else { file };
        fs::write(
            out.join("versions"),
            format!("{version} {{ global: cu*; __cuda*; local: *; }};"),
        )?;
        link(&out, file, &text, &[core, "-Wl,--version-script=versions,-z,now,-rpath,$ORIGIN"])?;
    }
    Ok(())
}

fn link(folder: &Path, file: &str, text: &str, options: &[&str]) -> Result {
    fs::write(folder.join("front.c"), text)?;
    let mut compiler = cc::Build::new().opt_level(0).debug(false).try_get_compiler()?.to_command();
    compiler.current_dir(folder).args(["-shared", "-fPIC", "-s", "-w", "front.c", "-o", file]);
    let status = compiler.arg(format!("-Wl,-soname,{file}")).args(options).status()?;
    if status.success() { Ok(()) } else { Err(format!("cannot build {file}: {status}").into()) }
}
