fn main() {
    let gpu_images: fn() = offramp_build::gpu_images;
    gpu_images();
}
