//! The commands that describe the machine, and the help.

use warpline::{Device, InfoKey};

use crate::support::{AXPY, Folder, bare, run};

#[test]
fn every_device_is_listed_and_the_json_holds_every_answer() {
    let folder = Folder::new();
    let (table, listed) = (folder.succeeds("devices"), folder.succeeds("devices --json").json());
    assert_eq!(listed.as_array().unwrap().len(), Device::list().len());
    for (device, listed) in Device::list().iter().zip(listed.as_array().unwrap()) {
        let (id, name) = (device.id.to_string(), &device.name);
        assert!(table.stdout.lines().any(|row| row.starts_with(&id) && row.ends_with(name)));
        assert_eq!((&listed["id"], &listed["name"]), (&id.into(), &name.clone().into()));
        for key in InfoKey::all() {
            let answer = listed["info"].get(key.to_string());
            assert_eq!(answer.is_some(), device.id.info(key).is_ok(), "{key}");
        }
        match &listed["info"]["CL_DEVICE_MAX_WORK_ITEM_SIZES"] {
            serde_json::Value::Null => {
                assert_eq!(listed["info"]["CU_DEVICE_ATTRIBUTE_WARP_SIZE"], 32)
            }
            sizes => assert_eq!(*sizes, listed["max_block_size"]),
        }
    }
}

#[test]
fn the_doctor_finds_the_libraries_and_runs_a_kernel_on_each_device() {
    let report = Folder::new().succeeds("doctor").stdout;
    for device in Device::list() {
        assert!(report.contains(&format!("ok       {device}")), "{report}");
    }
    let engine = if crate::common::has_nvrtc() { "ptx" } else { "cxx" };
    for line in [&format!("{engine}      CUDA C++\n"), "cxx      portable source", "ptx      PTX"] {
        assert!(report.contains(line), "{report}");
    }
    for library in [warpline::libraries(), warpline_ops::libraries()].concat() {
        assert!(report.contains(library.name()), "{report}");
        if let Ok(path) = library.path() {
            assert!(path.exists() && report.contains(&format!("found    {library}")), "{report}");
        }
    }
}

#[test]
fn the_doctor_says_how_to_get_what_is_missing() {
    let ran =
        run(bare(&mut Folder::new().command("doctor"))).expect(0, &["runs .ptx files, but no"]);
    for part in ["CXX=no-such-compiler", "missing  CUDA driver", "missing  NVRTC", "Install g++"] {
        assert!(ran.stdout.contains(part), "{part} is not in {}", ran.stdout);
    }
}

#[test]
fn a_cuda_device_without_nvrtc_passes_the_doctor_with_ptx() {
    crate::common::on_devices("a CUDA device", crate::common::is_cuda, |device| {
        let folder = Folder::new();
        let ran = run(folder.command("doctor").env("WARPLINE_NVRTC_LIBRARY", "no-such-library"));
        ran.expect(0, &[&format!("ok       {device} runs .ptx")]);
        Ok(())
    });
}

#[test]
fn clearing_the_cache_removes_its_entries_and_nothing_else() {
    let folder = Folder::new();
    let hash = "0".repeat(64);
    for name in ["a.warpline", "b.warpline-part", &format!("{hash}.warpline/c"), &hash] {
        folder.write(name, "not the cache's");
    }
    // The cache is the folder itself, with all of the user's files.
    // NVRTC's check of the file would make a second entry.
    let variables = [("WARPLINE_CACHE_DIR", "."), ("WARPLINE_NVRTC_LIBRARY", "none")];
    let with_cache = |line: &str| run(folder.command(line).envs(variables));
    #[cfg(unix)]
    {
        let permit = |mode| {
            let mode = std::os::unix::fs::PermissionsExt::from_mode(mode);
            std::fs::set_permissions(folder.at(""), mode).unwrap();
        };
        permit(0o777);
        with_cache("cache").expect(1, &["writable by you alone"]);
        permit(0o700);
    }
    let before = folder.contents();
    with_cache("cache").expect(0, &["0 entries, 0 B", "512.0 MiB"]);
    with_cache(&format!("{AXPY} -- 2 x.npy y.npy 3")).expect(0, &[]);
    with_cache("cache info").expect(0, &["1 entry", "KiB"]);
    with_cache("cache clear").expect(0, &["removed 1 entry"]);
    assert!(folder.contents() == before);
    run(folder.command("cache clear").env("WARPLINE_CACHE_DIR", "none")).expect(0, &["0 entries"]);
    run(folder.command("cache clear").env("WARPLINE_CACHE_DIR", "off")).expect(0, &["is off"]);
}

#[test]
fn each_help_has_an_example_and_each_shell_completions() {
    let folder = Folder::new();
    for name in ["", "devices", "doctor", "inspect", "run", "cache", "completions"] {
        run(&mut folder.command(&format!("{name} --help"))).expect(0, &["Example"]);
    }
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        run(&mut folder.command(&format!("completions {shell}"))).expect(0, &["doctor", "repeat"]);
    }
    run(&mut folder.command("--version")).expect(0, &[env!("CARGO_PKG_VERSION")]);
}
