//! A bar chart of speed against the peer, on a logarithmic axis.

const ROW: usize = 18;
const TOP: usize = 50;
/// Where a speed equal to the peer's lies, and the width of each doubling.
const PARITY_X: f64 = 440.0;
const DOUBLING: f64 = 45.0;

pub fn render(device: &str, bars: &[(String, f64)]) -> String {
    let escape = |text: &str| text.replace('&', "&amp;").replace('<', "&lt;");
    let bottom = TOP + ROW * bars.len();
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='900' height='{}' font-family='sans-serif' font-size='12'>\n\
         <rect width='100%' height='100%' fill='white'/>\n\
         <text x='10' y='20' font-size='14'>Speed against the peer on {}: further right is faster</text>\n",
        bottom + 10,
        escape(device)
    );
    for power in (0..=8).step_by(2) {
        let x = PARITY_X + DOUBLING * f64::from(power);
        svg += &format!(
            "<path d='M{x} {TOP}V{bottom}' stroke='#ccc'/><text x='{x}' y='44' text-anchor='middle'>{}×</text>\n",
            1 << power
        );
    }
    for (index, (work, speed)) in bars.iter().enumerate() {
        let (y, length) = (TOP + ROW * index, DOUBLING * speed.log2().clamp(-1.5, 9.0));
        let (left, right) = (PARITY_X + length.min(0.0), PARITY_X + length.max(0.0));
        let colour = if length < 0.0 { "#c8641e" } else { "#2a6fb0" };
        svg += &format!(
            "<text x='10' y='{text}'>{}</text><rect x='{left:.1}' y='{}' width='{:.1}' height='12' fill='{colour}'/>\
             <text x='{:.1}' y='{text}'>{speed:.2}×</text>\n",
            escape(work),
            y + 3,
            (right - left).max(1.0),
            right + 5.0,
            text = y + 13,
        );
    }
    svg + "</svg>\n"
}
