#[path = "../../../crates/warpline-ops/tests/support/mod.rs"]
mod support;

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::thread::JoinHandle;

use image::{Rgb, RgbImage};
use support::{Case, assert_close, cases, on_each_device, skip};
use warpline_ops::safetensors::Contents;

use super::*;

const EXPECTED: &[u8] =
    include_bytes!("../../../crates/warpline-ops/tests/fixtures/classify.safetensors");
const PHOTO: &[u8] = include_bytes!("../../runtime/blur/fixtures/photo.png");

/// The photo of a case in `crates/warpline-ops/tests/fixtures/classify.py`.
fn photo_of(case: &Case<'_>) -> RgbImage {
    let Ok([width, height]) = serde_json::from_value::<[u32; 2]>(case.settings["size"].clone())
    else {
        return photo::decode(PHOTO).unwrap();
    };
    RgbImage::from_fn(width, height, |x, y| {
        Rgb([x * y / 64, x ^ y, (x * x + y) / 8].map(|v| v as u8))
    })
}

#[test]
fn photos_are_prepared_as_timm_does() {
    for case in cases(EXPECTED, "") {
        let pixels = photo::prepare(&photo_of(&case));
        let sum = |row: &[f32]| row.iter().copied().map(f64::from).sum::<f64>();
        // One level of one pixel would move a sum by 0.017.
        let misses = (pixels.chunks(3 * SIDE).map(sum).zip(case.array("row_sums").1))
            .map(|(found, expected)| found - expected);
        assert_close(&case.name, &misses.collect::<Vec<_>>(), &[0.0; SIDE], 1e-3);
    }
}

#[test]
fn the_logits_are_pytorchs_on_every_device() {
    let (model, names) = match load(None) {
        Err(error) if error.to_string().starts_with("cannot fetch") => return skip(error),
        loaded => loaded.unwrap(),
    };
    let case = &cases(EXPECTED, "face")[0];
    let (pixels, expected) = (photo::prepare(&photo_of(case)), case.array("logits").1);
    on_each_device(|device| {
        let found = logits(device, &model, &pixels)?;
        let misses: Vec<f64> =
            found.iter().zip(&expected).map(|(&a, b)| f64::from(a) - b).collect();
        assert_close("logits", &misses, &[0.0; CLASSES], 1e-3);
        let (class, probability) = ranking(&found)[0];
        assert_eq!(class, case.settings["class"]);
        assert_close("probability", &[probability], &case.array("probability").1, 1e-3);
        Ok(())
    });
    assert_eq!(names[1], "goldfish, Carassius auratus");
}

#[test]
fn a_folder_without_the_model_is_refused_by_name() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.safetensors");
    let complaint = || load(Some(folder.path())).err().unwrap().to_string();
    assert!(complaint().contains("model.safetensors"));

    let mut other = Contents::default();
    other.insert("bn1.weight", &SharedTensor::from_slice([2], &[1f32, 2.0]).unwrap()).unwrap();
    safetensors::save(path, &other).unwrap();
    assert!(complaint().contains("`bn1.weight` has the shape [2], but ResNet-18's is [64]"));
}

/// A hub that gives these answers, one for each connection, and returns each request's first line
/// and token.
fn serve(cache: &Path, answers: &'static [&'static str]) -> (Hub, JoinHandle<Vec<String>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}/", listener.local_addr().unwrap());
    let answer = move |text: &&str| {
        let (mut connection, _) = listener.accept().unwrap();
        let lines = BufReader::new(&connection).lines().map(|line| line.unwrap());
        let request: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
        connection.write_all(text.as_bytes()).unwrap();
        let token = request.iter().find_map(|line| line.split_once("Bearer "));
        request[0].clone() + token.map_or("", |(_, token)| token)
    };
    let server = std::thread::spawn(move || answers.iter().map(answer).collect());
    (Hub { endpoint, proxy: None, cache: cache.to_owned(), token: None, offline: false }, server)
}

fn fetch_list(hub: &Hub) -> Result<Vec<u32>> {
    let file = File { repository: "owner/model", commit: "c0ffee", name: "list.json" };
    hub.fetch(&file, |path| read(path, |bytes| Ok(serde_json::from_slice(bytes)?)))
}

const WHOLE: &str = "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n[1,2]";

#[test]
fn a_file_is_fetched_once_unless_its_copy_is_damaged() {
    const MOVED: &str = "HTTP/1.1 302 Found\r\nLocation: /store/1\r\nConnection: close\r\n\r\n";
    let cache = tempfile::tempdir().unwrap();
    let (hub, server) = serve(cache.path(), &[MOVED, WHOLE]);
    assert_eq!(fetch_list(&hub).unwrap(), [1, 2]);
    assert_eq!(
        server.join().unwrap(),
        ["GET /owner/model/resolve/c0ffee/list.json HTTP/1.1", "GET /store/1 HTTP/1.1"]
    );

    let (hub, server) = serve(cache.path(), &["HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\n[3]"]);
    assert_eq!(fetch_list(&hub).unwrap(), [1, 2]);
    std::fs::write(cache.path().join("models--owner--model/snapshots/c0ffee/list.json"), "[1,")
        .unwrap();
    assert_eq!(fetch_list(&hub).unwrap(), [3]);
    server.join().unwrap();
}

#[test]
fn a_failed_download_is_never_taken_for_the_file() {
    let cache = tempfile::tempdir().unwrap();
    let answers = &[
        "HTTP/1.1 200 OK\r\nContent-Length: 50\r\n\r\n[1]",
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3\r\n[1]\r\n",
        "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n[1,",
        "HTTP/1.1 200 OK\r\nContent-Length: 7\r\n\r\nLog in.",
        "HTTP/1.1 404 Not Found\r\nContent-Length: 3\r\n\r\n[1]",
        "",
        WHOLE,
    ];
    let (hub, server) = serve(cache.path(), answers);
    for answer in &answers[..answers.len() - 1] {
        let error = fetch_list(&hub).expect_err(answer).to_string();
        assert!(error.contains("/owner/model/resolve/c0ffee/list.json"), "{error}");
        assert_eq!(cache.path().read_dir().unwrap().count(), 0);
    }
    assert_eq!(fetch_list(&hub).unwrap(), [1, 2]);
    server.join().unwrap();
}

#[test]
fn the_commit_of_the_main_branch_is_asked_for_once_and_is_no_path() {
    let cache = tempfile::tempdir().unwrap();
    let answers = &[
        "HTTP/1.1 200 OK\r\nX-Repo-Commit: ../c0ffee\r\nContent-Length: 0\r\n\r\n",
        "HTTP/1.1 200 OK\r\nX-Repo-Commit: c0ffee\r\nContent-Length: 0\r\n\r\n",
    ];
    let (mut hub, server) = serve(cache.path(), answers);
    assert!(hub.main_commit("owner/model").unwrap_err().to_string().contains("its commit"));
    assert_eq!(hub.main_commit("owner/model").unwrap(), "c0ffee");
    assert_eq!(server.join().unwrap()[1], "HEAD /owner/model/resolve/main/config.json HTTP/1.1");
    hub.offline = true;
    assert_eq!(hub.main_commit("owner/model").unwrap(), "c0ffee");
    assert!(hub.main_commit("owner/other").unwrap_err().to_string().contains("HF_HUB_OFFLINE"));
}

#[test]
fn a_cache_that_cannot_be_written_costs_only_the_copy() {
    let not_a_folder = tempfile::NamedTempFile::new().unwrap();
    let (hub, server) = serve(not_a_folder.path(), &[WHOLE]);
    assert_eq!(fetch_list(&hub).unwrap(), [1, 2]);
    server.join().unwrap();
}

#[test]
fn the_variables_of_the_hubs_own_tools_count() {
    let hub = |variables: &str| {
        let pairs = || variables.split(' ').filter_map(|pair| pair.split_once('='));
        Hub::from_variables(|name| Some(pairs().find(|it| it.0 == name)?.1.into())).unwrap()
    };
    let user = std::env::home_dir().unwrap();
    for (variables, cache) in [
        ("HF_HOME=", user.join(".cache/huggingface/hub")),
        ("XDG_CACHE_HOME=/x", "/x/huggingface/hub".into()),
        ("XDG_CACHE_HOME=/x HF_HOME=~/h", user.join("h/hub")),
        ("HF_HOME=/h HF_HUB_CACHE=/c", "/c".into()),
    ] {
        assert_eq!(hub(variables).cache, cache);
    }
    let offline = ["1", "true", "0", ""].map(|it| hub(&format!("HF_HUB_OFFLINE={it}")).offline);
    assert_eq!(offline, [true, true, false, false]);
    assert_eq!(hub("HF_TOKEN=t").token.as_deref(), Some("t"));
}

#[test]
fn offline_nothing_is_fetched_and_online_the_token_goes_along() {
    let cache = tempfile::tempdir().unwrap();
    let (mut hub, server) = serve(cache.path(), &[WHOLE]);
    (hub.offline, hub.token) = (true, Some("hf_ours".into()));
    assert!(fetch_list(&hub).unwrap_err().to_string().contains("HF_HUB_OFFLINE is set"));
    hub.offline = false;
    fetch_list(&hub).unwrap();
    assert!(server.join().unwrap()[0].ends_with("hf_ours"));
    hub.offline = true;
    assert_eq!(fetch_list(&hub).unwrap(), [1, 2]);
}
