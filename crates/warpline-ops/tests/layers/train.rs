//! The example `train`.

#[path = "../../examples/train/data.rs"]
mod data;
#[path = "../../examples/train/network.rs"]
mod network;

use network::Network;

use crate::support::{assert_close, on_each_device};

fn pytorch() -> Vec<f64> {
    include_str!("../fixtures/train.txt").lines().map(|line| line.parse().unwrap()).collect()
}

#[test]
fn the_loss_follows_pytorchs_from_the_same_start() {
    let expected = pytorch();
    assert!(expected[expected.len() - 1] < expected[0] / 4.0, "the reference should learn");
    on_each_device(|device| {
        let (stream, mut network, mut losses) = (device.new_stream()?, Network::new()?, Vec::new());
        for _ in 1..expected.len() {
            network.load_batch(&stream)?;
            network.learn(&stream)?;
            losses.push(network.loss()?);
        }
        losses.push(network.evaluate(&stream)?);
        assert_close("losses", &losses, &expected, 1e-3);
        Ok(())
    });
}

#[test]
fn a_recorded_step_learns_at_each_replay() {
    on_each_device(|device| {
        let (stream, mut network) = (device.new_stream()?, Network::new()?);
        network.load_batch(&stream)?;
        network.learn(&stream)?;
        let step = stream.record(|stream| network.learn(stream))?;
        for &expected in &pytorch()[1..8] {
            network.load_batch(&stream)?;
            stream.replay(&step)?;
            assert_close("loss", &[network.loss()?], &[expected], 1e-5);
        }
        Ok(())
    });
}
