fn main() {
    offramp_build::gpu_images();
}
