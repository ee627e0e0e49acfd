//! Writes the picture to the file that is named, or else to `mandelbrot.png`.

use std::error::Error;
use std::fs::File;

use mandelbrot::{View, draw};
use offramp::{Grid, Runtime};

const WIDTH: usize = 640;
const HEIGHT: usize = 480;

fn main() -> Result<(), Box<dyn Error>> {
    let device = Runtime::new().best_device()?;
    let view = View { left: -2.25, top: 1.2, pixel_size: 0.005, most_steps: 128 };
    let mut pixels: Vec<[u8; 3]> = vec![[0; 3]; WIDTH * HEIGHT];

    // The grid is smaller than the picture, so each thread draws several pixels.
    device.map_mut(&mut pixels, |pixels| {
        device.launch(Grid::new([8, 8], [16, 16]), draw(view, pixels.shaped([WIDTH, HEIGHT])?))
    })?;

    if let Some(wrong) =
        (0..pixels.len()).find(|&at| pixels[at] != view.colour(at % WIDTH, at / WIDTH))
    {
        return Err(format!("the pixel at {}, {} is wrong", wrong % WIDTH, wrong / WIDTH).into());
    }
    let path = std::env::args_os().nth(1).unwrap_or_else(|| "mandelbrot.png".into());
    let mut encoder = png::Encoder::new(File::create(&path)?, WIDTH as u32, HEIGHT as u32);
    encoder.set_color(png::ColorType::Rgb);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(pixels.as_flattened())?;
    writer.finish()?;
    println!("wrote {}\nok on {}", path.display(), device.plugin());
    Ok(())
}
