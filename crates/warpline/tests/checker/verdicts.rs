//! Pairs of right and wrong kernels for each rule. Their verdicts are those of PTX's memory model.

use warpline::{Grid, Source};

use crate::{findings, is_ptx, on_each_engine};

const KERNELS: &str = include_str!("kernels/verdicts.cu");

#[test]
fn each_kernel_gets_the_verdict_above_it() {
    on_each_engine(|device| {
        let source = Source::cuda(KERNELS).with_name("verdicts.cu").with_option("-arch=sm_90");
        let source = if is_ptx(device) { source.with_define("PTX_ENGINE", 1) } else { source };
        let (lines, mut wrong, mut count) = (Vec::from_iter(KERNELS.lines()), Vec::new(), 0);
        for pair in lines.windows(2).filter(|it| it[0].starts_with("// ") && it[1].contains('{')) {
            let words = pair[0][3..].trim_end_matches(" ptx");
            if words.len() < pair[0].len() - 3 && !is_ptx(device) {
                continue;
            }
            let [threads, blocks, verdict] = Vec::from_iter(words.rsplitn(3, ' '))[..] else {
                panic!("{words}")
            };
            let name =
                pair[1].split(['(', ')', ' ']).find(|it| it.contains('_') && !it.starts_with('_'));
            let grid =
                Grid::blocks(blocks.parse::<usize>().unwrap(), threads.parse::<usize>().unwrap());
            let found = findings(device, source.clone(), name.unwrap(), grid);
            let is_right = found.iter().all(|fault| {
                let prefix = if fault.is_warning { "warning " } else { "" };
                let mut texts = [&fault.site].into_iter().chain(&fault.other).map(|it| &it.text);
                format!("{prefix}{}", fault.kind.name()) == verdict
                    && texts.any(|it| it.as_ref().is_some_and(|it| it.ends_with("// here")))
            });
            if !is_right || found.is_empty() != (verdict == "clean") {
                wrong.push((name, Vec::from_iter(found.iter().map(ToString::to_string))));
            }
            count += 1;
        }
        assert!(wrong.is_empty() && count > 15, "{wrong:#?}");
        Ok(())
    });
}

#[test]
fn a_skipped_barrier_is_an_error_only_in_portable_source() {
    let text = "__global__ void k(int* m) {
        if (threadIdx.x < 32) __syncthreads();
        m[threadIdx.x] = 1;
    }";
    on_each_engine(|device| {
        for (source, is_warning) in [(Source::cuda(text), true), (Source::portable(text), false)] {
            let found = findings(device, source, "k", Grid::blocks(1, 64));
            let found = Vec::from_iter(found.iter().map(|it| (it.kind.name(), it.is_warning)));
            assert_eq!(found, [("divergence", is_warning)]);
        }
        Ok(())
    });
}

#[test]
fn a_test_of_subscripts_changes_nothing_in_a_right_kernel() {
    let text = "
        struct Row { int cells[4], tail[1]; __device__ int& operator[](int at) { return cells[at]; } };
        template <class T> __device__ int last(T& it) { return it.cells[sizeof it.cells / sizeof it.cells[0] - 1]; }
        #define CELL(row, at) row.cells[at]
        __global__ void k(int* m) {
            Row rows[2] = {}, *cells = rows;
            int at = 0, grid[2][3] = {{1, 2, 3}, {4, 5, 6}}, *tail = &rows[0].cells[4] - 1;
            rows[at++].cells[3] = 7, cells[1][2] = 8, CELL((*cells), at) = 9;
            if (at) rows[1].cells[at++] = grid[1][2];
            m[0] = tail[0], m[1] = last(rows[0]), m[2] = (cells + 1)->cells[2], m[3] = rows[0][1];
            m[4] = (int)rows[1].cells[1], m[5] = at;
        }";
    on_each_engine(|device| {
        let memory =
            crate::launch(&device.with_checks(true)?, Source::cuda(text), "k", Grid::blocks(1, 1))?;
        assert_eq!(memory[..6], [7, 7, 8, 9, 6, 2]);
        Ok(())
    });
}
