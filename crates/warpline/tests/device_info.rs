//! Device queries, checked against `clinfo`, `nvidia-smi` and version strings from real drivers.

mod common;

use std::collections::HashMap;
use std::process::Command;

use common::{Random, is_cuda, is_opencl, on_devices, on_each_device, refused, say, skip};
use warpline::opencl::DeviceId as OpenClId;
use warpline::{Device, DeviceInfo, ErrorKind, InfoKey, Result, Version};

#[test]
fn the_version_strings_of_real_drivers_parse() {
    let rows: Vec<_> = include_str!("fixtures/opencl-versions.tsv").lines().skip(1).collect();
    assert_eq!(rows.len(), 28);
    let odd = ["\"OpenCL 1.2.3\"\t1\t2", "\"OpenCL 2.0-beta\"\t2\t0", "\"OpenCL 1.10\"\t1\t10"];
    for row in rows.into_iter().chain(odd) {
        let [text, major, minor] = row.split('\t').collect::<Vec<_>>()[..] else { panic!("{row}") };
        let expected = Version::new(major.parse().unwrap(), minor.parse().unwrap());
        assert_eq!(text.trim_matches('"').parse::<Version>().unwrap(), expected, "{text}");
    }
    for text in ["", "OpenCL", "OpenCL 3", "OpenCL 3.", "OpenCL .3", "OpenCL 65536.0 v1.2"] {
        refused(text.parse::<Version>(), ErrorKind::InvalidInput, &[text]);
    }
}

#[test]
fn any_version_is_found_before_any_suffix_and_orders_as_its_numbers() {
    let mut random = Random(4);
    let mut last = (0, 0);
    for _ in 0..5000 {
        let numbers = [12, 1 << 16].map(|bound| random.below(bound) as u16);
        let numbers =
            if random.below(2) == 0 { (numbers[0], numbers[1]) } else { (numbers[1], numbers[0]) };
        let mut pick = |from: &[&'static str]| from[random.below(from.len())];
        let (prefix, gap) =
            (pick(&["", "OpenCL ", "OpenCL C ", " v"]), pick(&[" ", "-", ".", "\0", "é"]));
        let noise: String =
            (0..8).map(|_| pick(&["1", "99999", ".", " ", "a", "(", "٣"])).collect();
        let version: Version =
            format!("{prefix}{}.{}{gap}{noise}", numbers.0, numbers.1).parse().unwrap();
        assert_eq!((version.major(), version.minor()), numbers);
        assert_eq!(version.to_string().parse::<Version>().unwrap(), version);
        assert_eq!(version.cmp(&Version::new(last.0, last.1)), numbers.cmp(&last));
        assert!(noise.parse::<Version>().is_err() || noise.contains('.'));
        last = numbers;
    }
}

#[test]
fn an_answer_is_read_at_its_own_width_and_sign() -> Result<()> {
    assert_eq!(DeviceInfo::new((80i64 << 30).to_ne_bytes()).to_isize()?, 85_899_345_920);
    assert_eq!(DeviceInfo::new((-1i32).to_ne_bytes()).to_string(), "-1");
    assert_eq!(DeviceInfo::new(u32::MAX.to_ne_bytes()).to_u64()?, 4_294_967_295);
    assert_eq!(DeviceInfo::new((-2i16).to_ne_bytes()).to_isize()?, -2);
    assert_eq!(DeviceInfo::new(*b"gfx90a\0").to_string(), "gfx90a");
    assert_eq!(DeviceInfo::new(*b"a  b;c\0").to_names()?, ["a", "b", "c"]);
    for len in [0, 3, 9] {
        let odd = DeviceInfo::new(vec![0xAB; len]);
        refused(odd.to_isize(), ErrorKind::InvalidInput, &[&format!("{len} bytes")]);
        assert_eq!(odd.to_string(), "ab".repeat(len));
    }
    Ok(())
}

#[test]
fn each_key_is_found_by_its_name_and_its_number() -> Result<()> {
    for key in InfoKey::all() {
        assert_eq!(key.to_string().parse::<InfoKey>()?, key);
    }
    // The numbers are those of cuda.h 13.0 and cl.h 3.0, where the gaps are reserved.
    assert!((1..=147).map(InfoKey::cuda).eq(InfoKey::CUDA.iter().copied()));
    assert!(
        (0x900..=0x907).map(InfoKey::opencl_platform).eq(InfoKey::OPENCL_PLATFORM.iter().copied())
    );
    let unnamed = |number: &u32| !InfoKey::OPENCL_DEVICE.contains(&InfoKey::opencl_device(*number));
    assert_eq!(Vec::from_iter((0x1000..=0x1072).filter(unnamed)), [0x105F, 0x106C, 0x106D, 0x106E]);
    refused("CL_DEVICE_COLOUR".parse::<InfoKey>(), ErrorKind::InvalidInput, &["COLOUR"]);
    Ok(())
}

#[test]
fn a_device_answers_its_own_keys_and_refuses_the_others_by_name() {
    on_each_device(|device| {
        let (own, other, unknown) = match is_opencl(device) {
            true => (
                InfoKey::CL_DEVICE_MAX_COMPUTE_UNITS,
                InfoKey::cuda(16),
                InfoKey::opencl_device(0xFFF),
            ),
            false => (InfoKey::cuda(16), InfoKey::CL_DEVICE_NAME, InfoKey::cuda(9999)),
        };
        assert_eq!(device.id().info(own)?.to_usize()?, device.summary().compute_units);
        refused(device.info(own)?.to_text(), ErrorKind::InvalidInput, &["not text"]);
        for key in [other, unknown] {
            refused(
                device.info(key),
                ErrorKind::Unsupported,
                &[&key.to_string(), &device.to_string()],
            );
        }
        let has_address = device.new_stream()?.alloc::<u8>(1)?.as_ptr().is_ok();
        assert_eq!(device.summary().features.addresses, has_address);
        Ok(())
    });
}

/// What a program printed, if it is installed.
fn output_of(program: &str, arguments: &[&str]) -> Option<String> {
    let output = Command::new(program).args(arguments).output();
    let output = output.map_err(|error| skip(format_args!("needs {program}: {error}"))).ok()?;
    assert!(output.status.success(), "{output:?}");
    Some(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Whether an answer is what `clinfo --raw` printed.
fn agrees(ours: &DeviceInfo, theirs: &str) -> Result<bool> {
    let words = |text: &str| {
        // clinfo leaves this bit out for doubles and halves.
        let text = text.replace("CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT", "");
        let words = text.split([' ', '|', ';', ',', '[', ']']).filter(|word| !word.is_empty());
        let mut words: Vec<_> = words.map(str::to_owned).collect();
        words.sort();
        words
    };
    let number = match theirs {
        "CL_TRUE" => Some(1),
        "CL_FALSE" => Some(0),
        _ => theirs
            .strip_prefix("0x")
            .map_or(theirs.parse().ok(), |it| u64::from_str_radix(it, 16).ok()),
    };
    if let (Ok(ours), Some(theirs)) = (ours.to_u64(), number) {
        return Ok(ours == theirs);
    }
    if let Ok(items) = ours.to_name_versions() {
        // Each is `name:0x400000`, and the last three digits are the patch level.
        let item = |word: &str| {
            let (name, version) = word.split_once(':')?;
            let packed = u32::from_str_radix(version.trim_start_matches("0x"), 16).ok()? >> 12;
            Some((name.to_owned(), Version::new((packed >> 10) as u16, packed as u16 & 0x3FF)))
        };
        let theirs = theirs.replace("OpenCL C", "OpenCL_C");
        let ours = items.into_iter().map(|(name, version)| Some((name.replace(' ', "_"), version)));
        return Ok(ours.eq(theirs.split_whitespace().map(item)));
    }
    Ok(words(&ours.to_string()) == words(theirs) || ours.to_string() == theirs.replace('-', ""))
}

#[test]
fn opencl_answers_agree_with_clinfo_key_by_key() {
    on_devices("an OpenCL device", is_opencl, |device| {
        if std::env::var_os("WARPLINE_OPENCL_LIBRARY").is_some() {
            skip("clinfo would use another loader");
            return Ok(());
        }
        let id = OpenClId::of(device)?;
        let platform = warpline::opencl::Platform::list()?
            .iter()
            .position(|it| id.platform().is_ok_and(|own| own == *it));
        let index = id.platform()?.devices()?.iter().position(|it| *it == id);
        let which = format!("{}:{}", platform.unwrap(), index.unwrap());
        let Some(output) = output_of("clinfo", &["--raw", "--all-props", "-d", &which]) else {
            return Ok(());
        };
        let lines = output.lines().filter_map(|line| {
            let line = &line[line.find("CL_")?..];
            Some(line.split_once(' ').map_or((line, ""), |(key, value)| (key, value.trim())))
        });
        let theirs: HashMap<&str, &str> = lines.collect();
        // These are handles, or clinfo prints them in a form of its own.
        let incomparable = [
            "PARTITION_PROPERTIES",
            "PARTITION_TYPE",
            "PCI_BUS_INFO_KHR",
            "DEVICE_PLATFORM",
            "PARENT_DEVICE",
        ];
        let (mut compared, mut differing) = (0, Vec::new());
        for &key in InfoKey::OPENCL_PLATFORM.iter().chain(InfoKey::OPENCL_DEVICE) {
            let name = key.to_string();
            let Some(theirs) =
                theirs.get(&*name).filter(|_| !incomparable.iter().any(|it| name.ends_with(it)))
            else {
                continue;
            };
            let ours = device.info(key);
            compared += 1;
            if !ours.as_ref().map_or(Ok(theirs.starts_with('<')), |ours| agrees(ours, theirs))? {
                differing.push(format!("{name}: {ours:?}, but clinfo has {theirs:?}"));
            }
        }
        say(format_args!("{device}: {compared} keys compared with clinfo"));
        assert!(compared >= 80 && differing.is_empty(), "{differing:#?}");
        let summary = device.summary();
        assert_eq!(summary.name, theirs["CL_DEVICE_NAME"]);
        assert_eq!(summary.memory_bytes.to_string(), theirs["CL_DEVICE_GLOBAL_MEM_SIZE"]);
        assert_eq!(summary.features.f64, theirs["CL_DEVICE_EXTENSIONS"].contains("cl_khr_fp64"));
        Ok(())
    });
}

#[test]
fn nvidia_answers_agree_with_nvidia_smi_key_by_key() {
    let is_nvidia = |device: &Device| {
        device.summary().vendor.contains("NVIDIA") && device.summary().uuid.is_some()
    };
    on_devices("an NVIDIA GPU", is_nvidia, |device| {
        let fields = "uuid,name,pci.bus_id,driver_version,memory.total,compute_cap,clocks.max.sm,clocks.max.memory,ecc.mode.current,compute_mode";
        let Some(output) = output_of(
            "nvidia-smi",
            &[&format!("--query-gpu={fields}"), "--format=csv,noheader,nounits"],
        ) else {
            return Ok(());
        };
        let summary = device.summary();
        let uuid: String =
            summary.uuid.iter().flatten().map(|byte| format!("{byte:02x}")).collect();
        let row =
            output.lines().find(|row| row.replace('-', "").contains(&uuid)).expect("our UUID");
        let theirs: HashMap<_, _> = fields.split(',').zip(row.split(", ")).collect();
        assert_eq!(summary.name, theirs["name"]);
        assert_eq!(summary.pci_address, Some(theirs["pci.bus_id"].parse()?));
        // nvidia-smi counts what the driver reserves for itself too.
        let share =
            (summary.memory_bytes >> 20) as f64 / theirs["memory.total"].parse::<f64>().unwrap();
        assert!((0.9..=1.0).contains(&share), "{share}");
        if !is_cuda(device) {
            assert_eq!(summary.driver_version.as_deref(), Some(theirs["driver_version"]));
            // CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV and _MINOR_NV.
            let [major, minor] =
                [0x4000, 0x4001].map(|key| device.info(InfoKey::opencl_device(key)));
            assert_eq!(format!("{}.{}", major?.to_u64()?, minor?.to_u64()?), theirs["compute_cap"]);
            return Ok(());
        }
        assert_eq!(summary.version.to_string(), theirs["compute_cap"]);
        let megahertz =
            |key| device.info(key)?.to_u64().map(|kilohertz| (kilohertz / 1000).to_string());
        assert_eq!(megahertz(InfoKey::CU_DEVICE_ATTRIBUTE_CLOCK_RATE)?, theirs["clocks.max.sm"]);
        assert_eq!(
            megahertz(InfoKey::CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE)?,
            theirs["clocks.max.memory"]
        );
        assert_eq!(
            device.info(InfoKey::CU_DEVICE_ATTRIBUTE_ECC_ENABLED)?.to_bool()?,
            theirs["ecc.mode.current"] == "Enabled"
        );
        let mode = format!("CU_COMPUTEMODE_{}", theirs["compute_mode"].to_uppercase());
        assert_eq!(device.info(InfoKey::CU_DEVICE_ATTRIBUTE_COMPUTE_MODE)?.to_string(), mode);
        let unanswered: Vec<_> =
            InfoKey::CUDA.iter().filter(|key| device.info(**key).is_err()).collect();
        assert!(
            unanswered.is_empty() || summary.driver_version.as_deref() < Some("13"),
            "{unanswered:?}"
        );
        Ok(())
    });
}

#[test]
#[cfg(feature = "serde")]
fn a_summary_goes_through_json_with_readable_ids() {
    for summary in Device::list() {
        let json = serde_json::to_value(&summary).unwrap();
        assert_eq!(json["id"], summary.id.to_string());
        assert_eq!(json["version"], summary.version.to_string());
        assert_eq!(serde_json::from_value::<warpline::DeviceSummary>(json).unwrap(), summary);
    }
}
