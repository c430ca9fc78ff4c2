#include "server/daemon/daemon.h"

int main(int argc, char** argv) { orrery::server::DaemonMain(argc, argv, orrery::server::LinkedKinds()); }
