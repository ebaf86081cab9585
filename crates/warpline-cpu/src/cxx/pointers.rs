//! Makes a checked module on x86 report a call through a null pointer, or through a small number.

/// Takes and gives AT&T assembly.
pub(super) fn guard(assembly: &[u8]) -> Vec<u8> {
    let mut guarded = Vec::with_capacity(assembly.len());
    for (number, line) in assembly.split_inclusive(|&byte| byte == b'\n').enumerate() {
        let call = str::from_utf8(line).ok().and_then(|it| it.trim().split_once("\t*"));
        // A target with `@` is one that the loader fills in.
        if let Some(("call" | "callq", target)) = call.filter(|it| !it.1.contains('@')) {
            let (target, sound) =
                (target.split('#').next().unwrap_or(target), format!(".Lwarpline_call_{number}"));
            guarded.extend(
                format!(
                    "cmpq $0xffff, {target}\nja {sound}\ncall __warpline_bad_call@PLT\n{sound}:\n"
                )
                .bytes(),
            );
        }
        guarded.extend(line);
    }
    guarded
}
