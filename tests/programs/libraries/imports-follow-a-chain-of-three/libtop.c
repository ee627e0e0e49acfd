#pragma omp begin declare target
extern int tens;
int middle(void);
#pragma omp end declare target

int top(int device) {
  int seen = 0;
#pragma omp target device(device) map(from : seen)
  {
    seen = middle();
    seen += tens;
  }
  return seen;
}
