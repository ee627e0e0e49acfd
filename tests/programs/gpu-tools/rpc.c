/* From LLVM 20 on, unoptimised device code has a client for calls to the host. With an argument, the kernel
   does what a call starts with: it looks in the client's mailbox. */
#include <stdio.h>

#pragma omp begin declare target
struct Client {
  unsigned ports;
  volatile unsigned *inbox, *outbox;
  void *headers, *packets;
  unsigned locks[128];
} __llvm_rpc_client;
#pragma omp end declare target

int main(int count, char **words) {
  int answer = 0;
#pragma omp target map(answer)
  {
    answer = 1;
    while (count > 1 && __llvm_rpc_client.inbox[0] == __llvm_rpc_client.outbox[0]) {}
  }
  return answer == 1 ? puts("ok") < 0 : 1;
}
