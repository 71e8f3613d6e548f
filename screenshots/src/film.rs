//! An animated GIF, of which each frame holds only the rows that changed.

use resvg::tiny_skia::Pixmap;
use std::fs::File;
use std::path::Path;

/// How coarsely pixels are sampled for a frame's palette, from 1 to 30.
const SAMPLING: i32 = 5;

#[derive(Default)]
pub struct Film(Vec<(Pixmap, u16)>);

impl Film {
    /// Shows a picture for some hundredths of a second.
    pub fn show(&mut self, picture: Pixmap, time: u16) {
        self.0.push((picture, time));
    }

    pub fn save(&self, path: &Path) -> Result<(), Box<dyn std::error::Error>> {
        let (first, _) = self.0.first().ok_or("the film is empty")?;
        let (width, height) = (first.width() as u16, first.height() as u16);
        let mut gif = gif::Encoder::new(File::create(path)?, width, height, &[])?;
        gif.set_repeat(gif::Repeat::Infinite)?;
        let (stride, mut previous) = (usize::from(width) * 4, None::<&[u8]>);
        for (picture, time) in &self.0 {
            let pixels = picture.data();
            let changed = |&y: &usize| {
                previous.is_none_or(|p| p[y * stride..][..stride] != pixels[y * stride..][..stride])
            };
            let top = (0..height.into()).find(changed).unwrap_or(0);
            let bottom = (0..height.into()).rfind(changed).unwrap_or(0) + 1;
            let mut rows = pixels[top * stride..bottom * stride].to_vec();
            let frame =
                gif::Frame::from_rgba_speed(width, (bottom - top) as u16, &mut rows, SAMPLING);
            gif.write_frame(&gif::Frame { top: top as u16, delay: *time, ..frame })?;
            previous = Some(pixels);
        }
        Ok(())
    }
}
