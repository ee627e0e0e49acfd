/* A reduction across teams counts every team once, even with more teams than the compiler's buffer
   has slots, and leaves nothing behind for the next launch. */
#include "check.h"

enum { COUNT = 4000, SUM = COUNT * (COUNT - 1) / 2 };

typedef struct {
  double value;
  int index;
} Peak;
#pragma omp declare reduction(higher:Peak : \
    omp_out = omp_in.value > omp_out.value ? omp_in : omp_out) initializer(omp_priv = {-1, -1})

static void several_at_once(int teams, int threads) {
  int sum = 7, least = COUNT, digits[10] = {0};
  char bits = 0;
  double halves = 0.5, most = -1;
  Peak peak = {-1, -1};
#pragma omp target teams distribute parallel for num_teams(teams) thread_limit(threads) \
    reduction(+ : sum, halves, digits) reduction(min : least) reduction(max : most)     \
    reduction(| : bits) reduction(higher : peak)
  for (int i = 0; i < COUNT; i++) {
    int shuffled = (i + 1500) % COUNT + 5;
    sum += i, halves += i / 2.0, digits[i % 10]++, bits |= 1 << i / 600;
    if (shuffled < least) least = shuffled;
    if (shuffled > most) most = shuffled;
    if (shuffled > peak.value) peak = (Peak){shuffled, i};
  }
  CHECK(sum == SUM + 7 && halves == (SUM + 1) / 2.0 && bits == 127);
  CHECK(least == 5 && most == COUNT + 4 && peak.value == most && peak.index == COUNT - 1501);
  for (int digit = 0; digit < 10; digit++) CHECK(digits[digit] == COUNT / 10);
}

static void one_value_from_each_team(int teams) {
  long numbers = 0;
  int granted = 0;
#pragma omp target teams num_teams(teams) thread_limit(2) reduction(+ : numbers) map(from : granted)
  {
    numbers += omp_get_team_num() + 1;
    if (omp_get_team_num() == 0) granted = omp_get_num_teams();
  }
  CHECK((granted > 1) == (teams > 1) && numbers == granted * (granted + 1l) / 2);
}

static void rows_and_columns(int teams, int threads) {
  long sum = 0;
#pragma omp target teams distribute num_teams(teams) thread_limit(threads) reduction(+ : sum)
  for (int row = 0; row < COUNT / 200; row++) {
    long in_row = 0;
#pragma omp parallel for reduction(+ : in_row)
    for (int column = 0; column < 200; column++) in_row += row * 200 + column;
    sum += in_row;
  }
  CHECK(sum == SUM);
}

int main(void) {
  const int shapes[][2] = {{8, 64}, {1, 70}, {3, 33}, {7, 1}, {2, 3}};
  CHECK(on_device());
  several_at_once(2000, 2);
  one_value_from_each_team(2000);
  for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++) {
    several_at_once(shapes[i][0], shapes[i][1]);
    one_value_from_each_team(shapes[i][0]);
    rows_and_columns(shapes[i][0], shapes[i][1]);
  }
  puts("ok");
}
