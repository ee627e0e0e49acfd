/* The level, ancestor and team size queries describe each enclosing region, active or not, and
   return to their old answers when an inner region ends. */
#include "check.h"

enum { OUTER = 5, LEVELS = 4 };
struct Place {
  int level, active_level, in_parallel, thread, threads;
  int ancestor[LEVELS + 1], size[LEVELS + 1];
};

static void locate(struct Place *place) {
  place->level = omp_get_level(), place->active_level = omp_get_active_level();
  place->in_parallel = omp_in_parallel();
  place->thread = omp_get_thread_num(), place->threads = omp_get_num_threads();
  for (int level = 0; level <= LEVELS; level++) {
    place->ancestor[level] = omp_get_ancestor_thread_num(level);
    place->size[level] = omp_get_team_size(level);
  }
}

static void check_place(const struct Place *place, int level) {
  int active = 0;
  CHECK(place->level == level && place->ancestor[0] == 0 && place->size[0] == 1);
  CHECK(place->ancestor[level] == place->thread && place->size[level] == place->threads);
  for (int i = 1; i <= level; i++) {
    CHECK(place->ancestor[i] >= 0 && place->ancestor[i] < place->size[i]);
    active += place->size[i] > 1;
  }
  CHECK(place->active_level == active && !place->in_parallel == !active);
  for (int i = level + 1; i <= LEVELS; i++) CHECK(place->ancestor[i] == -1 && place->size[i] == -1);
}

/* What one thread of the outer region sees at levels 1, 2 and 3, and at level 1 again. */
struct Descent {
  struct Place at[3], after;
  int sum;
};

static void descend(struct Descent *descent) {
  int sum = 0;
  locate(&descent->at[0]);
#pragma omp parallel num_threads(2)
  {
#pragma omp for reduction(+ : sum) schedule(dynamic)
    for (int i = 1; i <= 10; i++) sum += i;
    if (omp_get_thread_num() == 0) {
#pragma omp parallel if (0)
      locate(&descent->at[2]);
      locate(&descent->at[1]);
    }
  }
  descent->sum = sum;
  locate(&descent->after);
}

static void check_descents(const struct Descent *descents) {
  int threads = descents[0].after.threads;
  CHECK(threads > 1 && threads <= OUTER);
  for (int me = 0; me < threads; me++) {
    const struct Descent *descent = &descents[me];
    for (int i = 0; i < 3; i++) {
      check_place(&descent->at[i], i + 1);
      CHECK(descent->at[i].ancestor[1] == me && descent->at[i].size[1] == threads);
    }
    CHECK(descent->at[1].threads <= 2 && descent->at[2].threads == 1 && descent->sum == 55);
    CHECK(memcmp(&descent->after, &descent->at[0], sizeof descent->after) == 0);
  }
}

int main(void) {
  struct Descent spmd[OUTER] = {0}, generic[OUTER] = {0};
  struct Place before, after, inside_inactive;
  CHECK(on_device());
#pragma omp target parallel num_threads(OUTER) map(tofrom : spmd)
  descend(&spmd[omp_get_thread_num()]);
  check_descents(spmd);

#pragma omp target map(tofrom : generic) map(from : before, after)
  {
    locate(&before);
#pragma omp parallel num_threads(OUTER)
    descend(&generic[omp_get_thread_num()]);
    locate(&after);
  }
  check_descents(generic);
  check_place(&before, 0);
  check_place(&after, 0);

#pragma omp target map(from : inside_inactive)
#pragma omp parallel if (0)
#pragma omp parallel num_threads(3)
  if (omp_get_thread_num() == omp_get_num_threads() - 1) locate(&inside_inactive);
  check_place(&inside_inactive, 2);
  CHECK(inside_inactive.size[1] == 1 && inside_inactive.thread == inside_inactive.threads - 1);
  puts("ok");
}
