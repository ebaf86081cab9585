use warpline::{Result, Stream};
use warpline_ops::fused::Integer;
use warpline_ops::{SharedTensor, make, nn};

use crate::support::{Random, is_opencl};
use crate::{
    Real, assert_near, case, check, coarse, input, invalid, is_thorough, numbers, on_one_stream,
    tensor, zeros,
};

crate::for_each_type! {
    an_embedding_and_its_gradient_match_pytorch_in_a_graph,
    long_runs_of_one_index_are_summed_exactly,
    an_index_out_of_range_gives_nan,
}

/// The gradient sorts, and PoCL takes seconds to compile that.
fn has_gradient(stream: &Stream) -> bool {
    is_thorough(stream.device()) || !is_opencl(stream.device())
}

fn an_embedding_and_its_gradient_match_pytorch_in_a_graph<T: Real>(stream: &Stream) -> Result<()> {
    let case = case("embedding");
    let (table, dy) = (input::<T>(&case, "table"), input::<T>(&case, "dy"));
    let mut indices = SharedTensor::from_slice([2, 3], &[1; 6])?;
    let (mut y, mut dtable) = (SharedTensor::unshaped(), input(&case, "dtable"));
    if has_gradient(stream) {
        dtable = SharedTensor::new(table.shape())?;
    }
    let graph = stream.record(|stream| {
        if has_gradient(stream) {
            nn::embedding_backward(stream, &indices, &dy, &mut dtable)?;
        }
        nn::embedding(stream, &table, &indices, &mut y)
    })?;
    stream.replay(&graph)?;
    let wanted = SharedTensor::from_slice([2, 3], &numbers("indices"))?;
    warpline_ops::copy(stream, wanted, &mut indices)?;
    stream.replay(&graph)?;
    check(&case, "y", &y);
    if has_gradient(stream) {
        check(&case, "dtable", &dtable);
    }
    Ok(())
}

/// The sums are exact in `f32`, so any order gives the same.
fn compare<T: Real, I: Integer + Into<i64>>(
    stream: &Stream,
    [rows, width]: [usize; 2],
    indices: &[I],
) -> Result<()> {
    let (table, dy) = (coarse(0, rows * width), coarse(1, indices.len() * width));
    let (mut y, mut dtable) = (Vec::new(), vec![0.0; table.len()]);
    for (&index, dy) in indices.iter().zip(dy.chunks(width)) {
        match usize::try_from(index.into()).ok().filter(|&row| row < rows) {
            Some(row) => {
                y.extend(&table[row * width..][..width]);
                dtable[row * width..].iter_mut().zip(dy).for_each(|(sum, term)| *sum += term);
            }
            None => {
                y.extend(vec![f64::NAN; width]);
                dtable.fill(f64::NAN);
            }
        }
    }
    let (dy, indices) = (tensor::<T>(&[indices.len(), width], &dy), stream.upload(indices)?);
    let mut table = tensor::<T>(&[rows, width], &table);
    assert_near("y", &make(|y| nn::embedding(stream, &table, &indices, y))?, &y, 0.0);
    if has_gradient(stream) {
        nn::embedding_backward(stream, &indices, &dy, &mut table)?;
        assert_near("dtable", &table, &dtable, 0.0);
    }
    Ok(())
}

fn long_runs_of_one_index_are_summed_exactly<T: Real>(stream: &Stream) -> Result<()> {
    let device = stream.device();
    let mut shapes = vec![[400, 9, 16]];
    if is_thorough(device) || !device.is_checked() {
        shapes.extend([[1, 3, 768], [300, 40, 771], [128, 1, 1], [70, 5, 8200]]);
    }
    if is_thorough(device) && !device.is_checked() {
        shapes.extend([[20_000, 3000, 72], [1500, 200, 768]]);
    }
    for [count, rows, width] in shapes {
        // Half of them are the one in the middle, as padding would be.
        let mut random = Random(count as u64);
        let index = |_| if random.below(2) == 0 { rows / 2 } else { random.below(rows) };
        compare::<T, u32>(
            stream,
            [rows, width],
            &Vec::from_iter((0..count).map(index).map(|it| it as u32)),
        )?;
    }
    Ok(())
}

fn an_index_out_of_range_gives_nan<T: Real>(stream: &Stream) -> Result<()> {
    compare::<T, u32>(stream, [3, 8], &[2, 3, 0])?;
    compare::<T, i32>(stream, [3, 8], &[-1, 1, i32::MIN])?;
    compare::<T, u32>(stream, [3, 8], &[u32::MAX])?;
    if is_thorough(stream.device()) {
        compare::<T, i64>(stream, [3, 8], &[1 << 32, 1])?;
        compare::<T, i8>(stream, [300, 8], &[127, -128])?;
        compare::<T, u8>(stream, [300, 8], &[127, 255])?;
        compare::<T, i16>(stream, [300, 8], &[299, 0])?;
    }
    Ok(())
}

#[test]
fn no_indices_give_no_rows_and_a_gradient_of_zero() {
    on_one_stream(|stream| {
        let (mut table, none) = (tensor::<f32>(&[2, 1], &[1.0; 2]), stream.zeros::<u32>(0)?);
        let y = make(|y| nn::embedding(stream, &table, &none, y))?;
        assert_eq!(y.shape(), [0, 1]);
        nn::embedding_backward(stream, &none, &y, &mut table)?;
        assert_eq!(table.to_vec()?, [0.0; 2]);
        Ok(())
    });
}

#[test]
fn an_embedding_refuses_bad_shapes() {
    on_one_stream(|stream| {
        let (indices, dy) = (stream.zeros::<u32>(2)?, zeros(&[2, 3]));
        invalid(nn::embedding(stream, zeros(&[6]), &indices, zeros(&[2])), &["embedding: `table`"]);
        invalid(nn::embedding(stream, &dy, &indices, zeros(&[2, 2])), &["`y`", "[2, 3]"]);
        invalid(nn::embedding_backward(stream, &indices, &dy, zeros(&[5, 4])), &["`dy`", "[2, 4]"]);
        let result = make(|dtable| nn::embedding_backward(stream, &indices, &dy, dtable));
        invalid(result, &["embedding_backward: ", "the shape of `dtable`"]);
        Ok(())
    });
}
