//! Sizes in one, two or three dimensions.

/// A size in one, two or three dimensions: `n`, `(x, y)`, `(x, y, z)`, or the same as an array.
/// An axis that is left out is 1.
///
/// ```
/// use warpline::Extent;
///
/// assert_eq!((640, 480).axes(), [640, 480, 1]);
/// ```
pub trait Extent {
    /// The size along x, y and z.
    fn axes(self) -> [usize; 3];
}

macro_rules! extent {
    ($($type:ty: $pattern:pat => $axes:expr;)*) => {$(
        impl Extent for $type {
            #[inline]
            fn axes(self) -> [usize; 3] {
                let $pattern = self;
                $axes
            }
        }
    )*};
}

extent! {
    usize: x => [x, 1, 1];
    (usize, usize): (x, y) => [x, y, 1];
    (usize, usize, usize): (x, y, z) => [x, y, z];
    [usize; 1]: [x] => [x, 1, 1];
    [usize; 2]: [x, y] => [x, y, 1];
    [usize; 3]: axes => axes;
}
