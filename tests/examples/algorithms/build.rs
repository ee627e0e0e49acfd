fn main() {
    // On these, and on any later GPU of NVIDIA's, the programs need only the driver.
    offramp_build::gpu_images_for(&["sm_70", "gfx90a"]);
}
