/* An ompx_bare kernel finds its place on each axis, meets at barriers, votes and shuffles, and
   omp_get_max_teams bounds a league. */
#include "check.h"

#include <ompx.h>

int main(void) {
  int got[6][64], sums[6][64], votes[6][64], bound = -1, made = -1;
#pragma omp target teams ompx_bare num_teams(3, 2) thread_limit(16, 4) ompx_dyn_cgroup_mem(64 * sizeof(int)) map(from : got, sums, votes)
  {
    int *tile = llvm_omp_target_dynamic_shared_alloc();
    int me = ompx_thread_id_y() * ompx_block_dim_x() + ompx_thread_id_x();
    int block = ompx_block_id_y() * ompx_grid_dim_x() + ompx_block_id_x();
    tile[me] = 64 * block + me + ompx_block_id_z() + ompx_block_dim_z() - 1;
    ompx_sync_block_acq_rel();
    got[block][me] = tile[63 - me];
    ompx_sync_block_divergent(ompx_seq_cst);
    sums[block][me] = ompx_shfl_down_sync_i(-1, me, 3, 8) + ompx_shfl_down_sync_d(-1, me * 1e10, 1, 8) / 1e8;
    votes[block][me] = ompx_ballot_sync(-1, me % 4 == 0);
  }
  for (int i = 0; i < 6 * 64; i++) {
    int block = i / 64, me = i % 64;
    CHECK(got[block][me] == 64 * block + 63 - me && votes[block][me] == 0x11111111);
    CHECK(sums[block][me] == (me % 8 < 5 ? me + 3 : me) + 100 * (me % 8 < 7 ? me + 1 : me));
  }

#pragma omp target map(from : bound)
  bound = omp_get_max_teams();
#pragma omp target teams map(made)
  if (omp_get_team_num() == 0) made = omp_get_num_teams();
  CHECK(made > 1 && (bound == 0 || made <= bound));
  puts("ok");
}
