// Runs the tests that are for every device on a remote one.
#include <spool/abstract/placement.h>

#include <gtest/gtest.h>

#include "tests/served/server.h"

int main(int argc, char** argv) {
  // The table of ops makes its inputs as the tests are registered.
  const spool::ServerThread server;
  const spool::DeviceScope scope(server.device());
  testing::InitGoogleTest(&argc, argv);
  // Only a local tensor has an address to compare.
  GTEST_FLAG_SET(filter, GTEST_FLAG_GET(filter) + ":-*InPlace*:*TakesBackTheWrites*:*ViewsShareMemory*");
  return RUN_ALL_TESTS();
}
