//! Tensors to and from .npy, safetensors and ndarray. NumPy and PyTorch wrote the fixtures.

mod support;

use std::fmt::Debug;

use half::{bf16, f16};
use num_complex::Complex;
use support::{Random, refused};
use warpline::ErrorKind::{InvalidInput, Io, NotFound, Unsupported};
use warpline::Result;
use warpline_ops::safetensors::{self, Contents, Reader};
use warpline_ops::{DType, HasDType, SharedTensor, UntypedTensor, npy};

const ARRAYS: &[u8] = include_bytes!("fixtures/files.npy");
const MODEL: &[u8] = include_bytes!("fixtures/files.safetensors");

fn npy_with_header(header: &str, data: &[u8]) -> Vec<u8> {
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data]
        .concat()
}

fn npy_file(descr: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}, }}\n");
    npy_with_header(&header, data)
}

fn safetensors_file(header: &str, data: &[u8]) -> Vec<u8> {
    [&(header.len() as u64).to_le_bytes()[..], header.as_bytes(), data].concat()
}

/// Loads `bytes` from a real file, whose length is then known.
fn loaded<T>(bytes: &[u8], load: fn(std::path::PathBuf) -> Result<T>) -> Result<T> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    load(file.path().to_owned())
}

#[test]
fn every_type_and_order_that_numpy_saves_reads_right() -> Result<()> {
    fn next<T: HasDType + PartialEq + Debug>(file: &mut &[u8], count: usize, value: fn(u8) -> T) {
        for _ in 0..count {
            let tensor = npy::read(&mut *file).unwrap().to_tensor::<T>().unwrap();
            assert_eq!(tensor.shape(), [2, 3, 4]);
            assert_eq!(tensor.to_vec().unwrap(), (0..24).map(value).collect::<Vec<_>>());
        }
    }
    let file = &mut &ARRAYS[..];
    next(file, 4, |i| i % 2);
    next(file, 4, |i| i as i8);
    next(file, 4, i16::from);
    next(file, 4, i32::from);
    next(file, 4, i64::from);
    next(file, 4, |i| i);
    next(file, 4, u16::from);
    next(file, 4, u32::from);
    next(file, 4, u64::from);
    next(file, 4, f16::from);
    next(file, 4, f32::from);
    next(file, 4, f64::from);
    next(file, 4, |i| Complex::new(f32::from(i), -2.0 * f32::from(i)));
    next(file, 4, |i| Complex::new(f64::from(i), -2.0 * f64::from(i)));
    next(file, 2, i16::from);
    let scalar = npy::read(&mut *file)?.to_tensor::<f64>()?;
    assert_eq!((scalar.shape(), scalar.to_vec()?), (&[][..], vec![2.5]));
    assert_eq!(npy::read(&mut *file)?.shape(), [3, 0, 2]);
    assert!(file.is_empty());

    let python_2 = npy::read(&npy_file("'|u1'", "(1L, 2L)", &[4, 5])[..])?;
    assert_eq!((python_2.shape(), python_2.as_bytes()), (&[1, 2][..], &[4, 5][..]));
    Ok(())
}

#[test]
fn saved_arrays_read_back() -> Result<()> {
    let mut file = ARRAYS;
    while !file.is_empty() {
        let (array, mut saved) = (npy::read(&mut file)?, Vec::new());
        npy::write(&mut saved, &array)?;
        assert_eq!(npy::read(&saved[..])?, array);
        assert!((saved.len() - array.as_bytes().len()).is_multiple_of(16));
    }
    Ok(())
}

#[test]
fn lying_npy_files_are_refused() {
    let huge_header = [&b"\x93NUMPY\x02\x00"[..], &[0xff; 4]].concat();
    let nested = npy_file("'<f4'", &format!("{}{}", "(".repeat(4000), ")".repeat(4000)), &[]);
    for (bytes, kind, part) in [
        (
            npy_file("'<f4'", "(1000000000000,)", &[0; 8]),
            InvalidInput,
            "4000000000000 bytes, but 8",
        ),
        (npy_file("'<f8'", "(4611686018427387904,)", &[]), InvalidInput, "cut short"),
        (npy_file("'<f4'", "(4294967296, 4294967296, 0)", &[]), InvalidInput, "too large"),
        (npy_file("'<f4'", "(0xffffffffff, 0xffffffffff)", &[]), InvalidInput, "no plain shape"),
        (npy_file("'<f4'", "(-1,)", &[]), InvalidInput, "no plain shape"),
        (npy_file("'<f16'", "(1,)", &[0; 16]), Unsupported, "'<f16'"),
        (npy_file("'|O'", "(1,)", &[0; 8]), Unsupported, "'|O'"),
        (npy_file("[('a', '<f4')]", "(1,)", &[0; 4]), Unsupported, "records"),
        (npy_with_header("{'shape': (1,)}", &[]), InvalidInput, "missing key"),
        (huge_header, InvalidInput, "claims 4294967295 bytes"),
        (nested, InvalidInput, "damaged"),
        (b"PK\x03\x04 and so on".to_vec(), InvalidInput, ".npz"),
        (b"1.0, 2.0, 3.0\n".to_vec(), InvalidInput, "not a .npy file"),
        (Vec::new(), InvalidInput, "cut short"),
    ] {
        refused(npy::read(&bytes[..]), kind, &[part]);
        refused(loaded(&bytes, npy::load), kind, &[part]);
    }
}

#[test]
fn what_pytorch_saves_reads_right_and_saves_again() -> Result<()> {
    let model = loaded(MODEL, safetensors::load)?;
    let row = [1.0f32, -2.0, 0.5];
    assert_eq!(model.tensor::<f32>("f32")?.to_vec()?, row);
    assert_eq!(model.tensor::<f64>("f64")?.to_vec()?, row.map(f64::from));
    assert_eq!(model.tensor::<f16>("f16")?.to_vec()?, row.map(f16::from_f32));
    assert_eq!(model.tensor::<bf16>("bf16")?.to_vec()?, row.map(bf16::from_f32));
    assert_eq!(model.tensor::<float8::F8E4M3>("f8")?.to_vec()?, row.map(float8::F8E4M3::from_f32));
    assert_eq!(model.tensor::<u8>("flags")?.to_vec()?, [1, 0, 1]);
    assert_eq!(model.tensor::<i64>("scalar")?.to_vec()?, [-7]);
    assert_eq!(model.tensor::<f32>("empty")?.shape(), [0, 4]);
    assert_eq!(model.metadata["format"], "pt");
    refused(model.tensor::<f32>("f64"), InvalidInput, &["are `f64`, but `f32`"]);
    refused(model.tensor::<f32>("weight"), NotFound, &["`weight`", "bf16"]);

    let mut saved = Vec::new();
    safetensors::write(&mut saved, &model)?;
    assert_eq!(safetensors::read(&saved[..])?, model);
    let [ours, theirs] = [&saved, MODEL].map(::safetensors::SafeTensors::deserialize);
    let ours = ours.unwrap();
    theirs.unwrap().iter().for_each(|(name, view)| assert_eq!(ours.tensor(name).unwrap(), view));
    Ok(())
}

#[test]
fn lying_safetensors_files_are_refused() {
    let one = |dtype: &str, shape: &str, end: u64, data: &[u8]| {
        let entry = format!(r#""dtype":"{dtype}","shape":{shape},"data_offsets":[0,{end}]"#);
        safetensors_file(&format!(r#"{{"x":{{{entry}}}}}"#), data)
    };
    for (bytes, kind, part) in [
        (one("U8", "[1000000000000]", 1_000_000_000_000, &[0; 4]), InvalidInput, "cut short"),
        (one("F32", "[2]", 4, &[0; 4]), InvalidInput, "damaged"),
        (one("F32", "[4294967296,4294967296]", 0, &[]), InvalidInput, "damaged"),
        (one("F32", "[0,4294967296,4294967296]", 0, &[]), InvalidInput, "too large"),
        (one("F32", "[1]", 4, &[0; 5]), InvalidInput, "goes on"),
        (one("F4", "[3]", 1, &[0]), InvalidInput, "damaged"),
        (99_999_999u64.to_le_bytes().to_vec(), InvalidInput, "cut short"),
        (b"1.0, 2.0, 3.0\n".to_vec(), InvalidInput, "not a safetensors file"),
    ] {
        refused(safetensors::read(&bytes[..]), kind, &[part]);
        refused(loaded(&bytes, safetensors::load), kind, &[part]);
    }
}

#[test]
fn a_type_may_be_spelled_in_any_way_that_numpy_reads() -> Result<()> {
    let (native, big) = (1.5f32.to_ne_bytes(), 1.5f32.to_be_bytes());
    for descr in ["'=f4'", "'|f4'", "'f4'", "'=f'", "'float32'", "\"single\"", "'>f'"] {
        let file = npy_file(descr, "(1,)", if descr.contains('>') { &big } else { &native });
        assert_eq!(npy::read(&file[..])?.to_tensor::<f32>()?.to_vec()?, [1.5], "{descr}");
    }
    for (descr, dtype) in [
        ("'?'", DType::Bool),
        ("'b'", DType::I8),
        ("'=u1'", DType::U8),
        ("'=i8'", DType::I64),
        ("'d'", DType::F64),
        ("'=c16'", DType::ComplexF64),
    ] {
        assert_eq!(npy::read(&npy_file(descr, "(0,)", &[])[..])?.dtype(), dtype, "{descr}");
    }
    Ok(())
}

#[test]
fn a_type_that_warpline_lacks_hides_no_other_tensor_and_survives_a_save() -> Result<()> {
    for (dtype, len) in [("F8_E8M0", 3), ("F4", 6), ("F6_E2M3", 4), ("F8_E4M3FNUZ", 3)] {
        let header = format!(
            r#"{{"odd":{{"dtype":"{dtype}","shape":[{len}],"data_offsets":[0,3]}},
                "x":{{"dtype":"F32","shape":[1],"data_offsets":[3,7]}}}}"#
        );
        let file = safetensors_file(&header, &[&[1, 2, 3], &2.5f32.to_le_bytes()[..]].concat());
        let mut model = loaded(&file, safetensors::load)?;
        assert_eq!(model.tensor::<f32>("x")?.to_vec()?, [2.5]);
        refused(model.tensor::<u8>("odd"), Unsupported, &["`odd`", dtype]);
        let odd = &model.opaque["odd"];
        assert_eq!((&*odd.type_name(), odd.shape()), (dtype, &[len][..]));
        assert_eq!(odd.as_bytes(), [1, 2, 3]);

        let mut saved = Vec::new();
        safetensors::write(&mut saved, &model)?;
        let [ours, theirs] = [&saved, &file].map(|it| ::safetensors::SafeTensors::deserialize(it));
        assert_eq!(ours.unwrap().tensor("odd").unwrap(), theirs.unwrap().tensor("odd").unwrap());
        model.insert("odd", &SharedTensor::from_slice([1], &[7u8])?)?;
        assert!(model.opaque.is_empty());
    }
    Ok(())
}

#[test]
fn a_file_of_another_kind_is_named_for_what_it_is() {
    let pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a21\nsize 12345\n";
    for (bytes, kind) in [
        (pointer.as_bytes(), "Git LFS pointer"),
        (b"PK\x03\x04\0\0\x08\x08\0\0\0\0\0\0\0\0archive/data.pkl", "zip archive"),
        // Its first eight bytes could be the length of a header.
        (b"PK\x03\x04\0\0\0\0\0\0\0\0\0\0\0\0archive/data.pkl", "zip archive"),
        (b"\x80\x02\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19.", "PyTorch checkpoint"),
        (b"GGUF\x03\0\0\0\0\0\0\0", "GGUF"),
    ] {
        refused(safetensors::read(bytes), InvalidInput, &["not a safetensors file", kind]);
        refused(loaded(bytes, safetensors::load), InvalidInput, &[kind]);
        refused(loaded(bytes, npy::load), InvalidInput, &["not a .npy file", kind]);
    }
    refused(safetensors::read(ARRAYS), InvalidInput, &["a .npy file"]);
    refused(safetensors::read(&b"<!DOCTYPE html>"[..]), InvalidInput, &["web page"]);
    refused(loaded(b"// index\n{}", safetensors::load), InvalidInput, &["text", "// index"]);
}

#[test]
fn a_headers_length_may_look_like_the_start_of_another_kind_of_file() -> Result<()> {
    for len in [usize::from(b'{'), usize::from(b'<'), 0x8b1f] {
        let header = format!("{:len$}", r#"{"__metadata__":{"a":"b"}}"#);
        assert_eq!(loaded(&safetensors_file(&header, &[]), safetensors::load)?.metadata["a"], "b");
    }
    Ok(())
}

#[test]
fn a_reader_gives_tensors_and_rows_that_it_reads_only_when_asked() -> Result<()> {
    let entries = r#"{"first":{"dtype":"U8","shape":[],"data_offsets":[0,1]},
                      "rows":{"dtype":"U16","shape":[3,2],"data_offsets":[1,13]},
                      "scale":{"dtype":"F8_E8M0","shape":[1],"data_offsets":[13,14]}}"#;
    let bytes = safetensors_file(entries, &[9, 1, 0, 2, 0, 3, 0, 4, 0, 5, 0, 6, 1, 7]);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, &bytes).unwrap();
    let reader = Reader::open(&file)?;
    assert_eq!(Vec::from_iter(reader.names()), ["first", "rows", "scale"]);
    assert_eq!(reader.read("first")?.as_bytes(), [9]);
    let rows = reader.read_rows("rows", 1..3)?.to_tensor::<u16>()?;
    assert_eq!((rows.shape(), rows.to_vec()?), (&[2, 2][..], vec![3, 4, 5, 262]));
    assert_eq!(reader.read_rows("rows", 3..3)?.shape(), [0, 2]);

    refused(reader.read_rows("rows", 2..4), InvalidInput, &["[3, 2]", "2..4"]);
    refused(reader.read_rows("first", 0..1), InvalidInput, &["[]", "0..1"]);
    refused(reader.read("scale"), Unsupported, &["F8_E8M0"]);
    refused(reader.shape("other"), NotFound, &["`other`", "\"rows\""]);
    refused(loaded(&bytes[..bytes.len() - 1], Reader::open), InvalidInput, &["cut short"]);
    refused(loaded(&[&bytes[..], &[0]].concat(), Reader::open), InvalidInput, &["goes on"]);
    file.as_file().set_len(bytes.len() as u64 - 2).unwrap();
    refused(reader.read("rows"), InvalidInput, &["cut short", "`rows`"]);
    Ok(())
}

#[test]
fn a_sharded_model_loads_through_its_index() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, bytes: &[u8]| {
        std::fs::write(folder.path().join(name), bytes).unwrap();
        folder.path().join(name)
    };
    let load = |index: &[u8]| safetensors::load(write("model.safetensors.index.json", index));
    let entries = r#"{"bias":{"dtype":"U8","shape":[1],"data_offsets":[0,1]},
                      "f32":{"dtype":"U8","shape":[1],"data_offsets":[1,2]}}"#;
    write("1.safetensors", MODEL);
    write("2.safetensors", &safetensors_file(entries, &[8, 9]));

    let index = "{\n  \"metadata\": {\"total_size\": 13},\n  \"weight_map\": {\n    \
                 \"bias\": \"2.safetensors\",\n    \"f32\": \"1.safetensors\"\n  }\n}\n";
    let utf16 = format!("\u{feff}{index}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for text in [index.into(), format!("\u{feff}\r\n{index}").into_bytes(), utf16] {
        let model = load(&text)?;
        assert_eq!(model.tensor::<u8>("bias")?.to_vec()?, [8]);
        assert_eq!(model.tensor::<f32>("f32")?.to_vec()?, [1.0, -2.0, 0.5]);
        assert_eq!(model.metadata["format"], "pt");
        let reader = Reader::open(folder.path().join("model.safetensors.index.json"))?;
        assert_eq!(reader.read("bias")?.as_bytes(), [8]);
        assert_eq!(reader.read("f32")?.to_tensor::<f32>()?.to_vec()?, [1.0, -2.0, 0.5]);
    }
    refused(safetensors::read(index.as_bytes()), InvalidInput, &["index", "`safetensors::load`"]);

    write("pointer", b"version https://git-lfs.github.com/spec/v1\n");
    for (shard, kind, part) in [
        ("3.safetensors", Io, "the shard `3.safetensors`"),
        ("1.safetensors", InvalidInput, "`bias` in `1.safetensors`"),
        ("../2.safetensors", InvalidInput, "outside its folder"),
        ("pointer", InvalidInput, "pointer: this is not a safetensors file, but a Git LFS"),
        ("model.safetensors.index.json", InvalidInput, "but JSON"),
    ] {
        refused(load(index.replace("2.safetensors", shard).as_bytes()), kind, &[part]);
    }
    refused(load(br#"{"architectures": []}"#), InvalidInput, &["no `weight_map`"]);
    refused(load(br#"{"weight_map": [1]}"#), InvalidInput, &["`weight_map` is damaged"]);
    refused(load(&index.as_bytes()[..50]), InvalidInput, &["damaged", "line 3"]);
    Ok(())
}

#[cfg(target_os = "linux")]
#[test]
fn a_process_that_is_killed_during_a_save_leaves_the_old_file_and_no_other() {
    use std::os::unix::process::ExitStatusExt;
    use std::process::Command;

    const FOLDER: &str = "WARPLINE_TEST_FOLDER";
    let save = |folder: std::ffi::OsString| {
        let array = UntypedTensor::new(DType::U8, [1 << 24], vec![1; 1 << 24]).unwrap();
        npy::save(std::path::Path::new(&folder).join("kept"), &array).unwrap();
    };
    if let Some(folder) = std::env::var_os(FOLDER) {
        return save(folder);
    }
    let folder = tempfile::tempdir().unwrap();
    if rustix::fs::open(
        folder.path(),
        rustix::fs::OFlags::TMPFILE | rustix::fs::OFlags::WRONLY,
        0o600.into(),
    )
    .is_err()
    {
        return support::skip("needs a file system with unnamed files");
    }
    std::fs::write(folder.path().join("kept"), "old").unwrap();
    // Past this limit on a file's size, the system ends the process with a signal.
    let (child, mut limited) = (support::child(&save), Command::new("sh"));
    limited.args(["-c", "ulimit -c 0; ulimit -f 1024; exec \"$@\"", "sh"]).arg(child.get_program());
    let output = limited.args(child.get_args()).env(FOLDER, folder.path()).output().unwrap();
    assert!(output.status.signal().is_some(), "{output:?}");
    assert_eq!(std::fs::read(folder.path().join("kept")).unwrap(), b"old");
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn every_truncation_is_refused_and_no_damage_panics() {
    let array = npy_file("'>i2'", "(2, 3)", &[7; 12]);
    (0..array.len()).for_each(|len| drop(refused(npy::read(&array[..len]), InvalidInput, &[])));
    for len in 0..MODEL.len() {
        refused(safetensors::read(&MODEL[..len]), InvalidInput, &["cut short"]);
    }
    let mut random = Random(6);
    let mut damaged = |file: &[u8]| {
        let (mut file, marks) = (file.to_vec(), b"0123456789(){}[]',:-+Lx\\\0\xff");
        let at = random.below(file.len());
        file[at] = marks[random.below(marks.len())];
        file
    };
    let refusals = (0..500).map(|_| {
        usize::from(npy::read(&damaged(&array)[..]).is_err())
            + usize::from(safetensors::read(&damaged(MODEL)[..]).is_err())
    });
    assert!(refusals.sum::<usize>() > 500);
}

#[test]
fn a_failed_save_leaves_the_old_file() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("kept");
    std::fs::write(&path, "old").unwrap();
    let brain = UntypedTensor::new(DType::Bf16, [1], vec![0; 2])?;
    refused(npy::save(&path, &brain), Unsupported, &["kept", "bf16"]);
    let mut contents = Contents::default();
    contents.tensors.insert("__metadata__".to_owned(), brain);
    refused(safetensors::save(&path, &contents), InvalidInput, &["reserves"]);
    refused(safetensors::save(folder.path().join("no/such"), &contents), Io, &["such", "folder"]);
    assert_eq!(std::fs::read(&path).unwrap(), b"old");
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 1);
    Ok(())
}

#[cfg(unix)]
#[test]
fn saving_follows_a_link_and_keeps_permissions() -> Result<()> {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let folder = tempfile::tempdir().unwrap();
    let [file, link] = ["file", "link"].map(|name| folder.path().join(name));
    std::fs::write(&file, "old").unwrap();
    std::fs::set_permissions(&file, PermissionsExt::from_mode(0o640)).unwrap();
    symlink(&file, &link).unwrap();
    let array = UntypedTensor::new(DType::U8, [1], vec![3])?;
    npy::save(&link, &array)?;
    assert!(link.is_symlink());
    assert_eq!(npy::load(&file)?, array);
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    Ok(())
}

#[test]
fn ndarray_views_of_any_strides_convert() -> Result<()> {
    let array = ndarray::array![[1, 2, 3], [4, 5, 6]];
    assert_eq!(SharedTensor::from_ndarray(&array)?.to_vec()?, [1, 2, 3, 4, 5, 6]);
    let tensor = SharedTensor::from_ndarray(&array.slice(ndarray::s![..;-1, ..;2]))?;
    assert_eq!(tensor.to_ndarray()?, ndarray::array![[4, 6], [1, 3]]);
    refused(tensor.to_ndarray::<ndarray::Ix3>(), InvalidInput, &["[2, 2]", "3 dimensions"]);
    Ok(())
}
