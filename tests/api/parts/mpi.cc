#include <spool/devices/mpi.h>

int main() { return spool::ConnectMpi().value().size() == 1 ? 0 : 1; }
