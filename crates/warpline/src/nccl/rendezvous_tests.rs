use std::thread::{Scope, ScopedJoinHandle, scope};

use super::*;
use crate::ErrorKind;

const LONG: Duration = Duration::from_secs(60);
const SHORT: Duration = Duration::from_millis(200);

fn id() -> UniqueId {
    UniqueId::from_bytes(std::array::from_fn(|index| index as u8))
}

/// A listener on a loopback port of this test's own, and its place.
fn reserve() -> (TcpListener, Place) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, Place::Tcp("127.0.0.1".to_owned(), port))
}

fn local(name: &str) -> Place {
    Place::Local(format!("warpline-test-{}-{name}", std::process::id()))
}

/// A free place of each kind.
fn places(name: &str) -> [Place; 2] {
    let (_listener, port) = reserve();
    [local(name), port]
}

fn world(place: &Place, rank: usize, size: usize) -> World {
    let mut world = World::new(rank, size, "unused:1").unwrap();
    world.place = Ok(place.clone());
    world
}

fn spawn<'s>(
    scope: &'s Scope<'s, '_>,
    world: World,
    timeout: Duration,
) -> ScopedJoinHandle<'s, Result<UniqueId>> {
    scope.spawn(move || match world.rank() {
        0 => host(&world, id(), timeout),
        _ => join(&world, timeout),
    })
}

/// Connects as soon as rank 0 listens, and says `bytes`.
fn say(place: &Place, bytes: &[u8]) -> Connection {
    let attempts =
        std::iter::repeat_with(|| connect(place, PATIENCE).inspect_err(|_| sleep(PAUSE)));
    let mut socket = attempts.take(1000).find_map(Result::ok).unwrap();
    socket.write_all(bytes).unwrap();
    Connection::new(socket)
}

fn greeting(place: &Place, rank: u8, size: u8) -> Vec<u8> {
    [&tag(&world(place, 0, 1))[..], &[0, 0, 0, rank, 0, 0, 0, size]].concat()
}

#[track_caller]
fn assert_fails(result: Result<UniqueId>, part: &str) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Communication);
    assert!(error.to_string().contains(part), "{error}");
}

#[test]
fn every_rank_gets_the_id_whoever_comes_first_and_the_place_serves_again() {
    for place in places("again") {
        for order in [[0, 1, 2, 3], [3, 2, 1, 0]] {
            scope(|scope| {
                let ranks = order.map(|rank| spawn(scope, world(&place, rank, 4), LONG));
                ranks.into_iter().for_each(|rank| assert_eq!(rank.join().unwrap().unwrap(), id()));
            });
        }
    }
}

#[test]
fn stray_and_stale_connections_do_not_keep_the_ranks_apart() {
    for place in places("stray") {
        scope(|scope| {
            let first = spawn(scope, world(&place, 0, 3), LONG);
            let _silent: Vec<_> = (0..MAX_STRANGERS + 10).map(|_| say(&place, b"")).collect();
            let _chatter = say(&place, b"GET / HTTP/1.1\r\nHost: localhost\r\nAccept: */*\r\n\r\n");
            let _cut_short = say(&place, &greeting(&place, 1, 3)[..TAG + 3]);
            let _past_the_end = say(&place, &greeting(&place, 9, 3));
            // A rank that greets and dies must not count, or rank 0 would end with the next one.
            drop(say(&place, &greeting(&place, 1, 3)));
            let last = spawn(scope, world(&place, 2, 3), LONG);
            let mut of_another_job = world(&place, 1, 3);
            of_another_job.job = "another".to_owned();
            assert_fails(join(&of_another_job, SHORT), "timed out");
            assert_fails(join(&world(&place, 1, 4), LONG), "rank 0 counts 3 ranks");

            assert_eq!(join(&world(&place, 1, 3), LONG).unwrap(), id());
            assert_eq!([first, last].map(|rank| rank.join().unwrap().unwrap()), [id(); 2]);
        });
    }
}

#[test]
fn of_two_processes_with_one_rank_one_is_told() {
    let place = local("twice");
    scope(|scope| {
        let first = spawn(scope, world(&place, 0, 3), LONG);
        let twins = [1, 1].map(|rank| spawn(scope, world(&place, rank, 3), LONG));
        while !twins.iter().any(ScopedJoinHandle::is_finished) {
            sleep(PAUSE);
        }
        assert_eq!(join(&world(&place, 2, 3), LONG).unwrap(), first.join().unwrap().unwrap());
        let mut results = twins.map(|twin| twin.join().unwrap());
        results.sort_by_key(Result::is_ok);
        let [told, admitted] = results;
        assert_fails(told, "the same rank");
        assert_eq!(admitted.unwrap(), id());
    });
}

#[test]
fn the_absent_ranks_are_named_to_all_who_came() {
    let place = local("absent");
    scope(|scope| {
        let present = spawn(scope, world(&place, 2, 4), LONG);
        assert_fails(host(&world(&place, 0, 4), id(), 5 * SHORT), "ranks 1, 3 did not come");
        assert_fails(present.join().unwrap(), "ranks 1, 3 did not come");
    });
    let most = i32::MAX as usize;
    assert_fails(host(&world(&place, 0, most), id(), Duration::ZERO), "8, and 2147483638 more");
}

#[test]
fn a_rank_0_that_is_absent_silent_or_another_program_gives_a_timeout() {
    assert_fails(join(&world(&local("nobody"), 1, 2), SHORT), "waiting for rank 0");

    let (listener, place) = reserve();
    assert_fails(join(&world(&place, 1, 2), SHORT), "no answer came");
    assert_fails(host(&world(&place, 0, 2), id(), SHORT), "cannot listen on 127.0.0.1");
    drop(listener.accept());
    scope(|scope| {
        let rank = spawn(scope, world(&place, 1, 2), SHORT);
        listener.set_nonblocking(true).unwrap();
        while !rank.is_finished() {
            let _ = listener.accept().and_then(|(mut socket, _)| socket.write_all(&[0; ANSWER]));
            sleep(PAUSE);
        }
        assert_fails(rank.join().unwrap(), "waiting for rank 0");
    });
}
