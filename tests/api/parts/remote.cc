#include <spool/plugin/remote.h>

int main() { return spool::EnableRemoteFiles().ok() && spool::FindFileSystem("gs://").ok() ? 0 : 1; }
