// An OpenMP program for `inspect` and `launch`.
#pragma omp begin declare target
double weights[4] = {1, 2, 3, 4};
#pragma omp end declare target

void weigh(double *values, int count) {
#pragma omp target teams distribute parallel for is_device_ptr(values)
  for (int i = 0; i < count; i++) values[i] *= weights[i % 4];
}

int main(void) { return 0; }
