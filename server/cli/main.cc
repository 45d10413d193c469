#include <vector>

#include "base/command_line.h"
#include "base/system.h"
#include "client/cpp/cli/commands.h"
#include "server/cli/commands.h"

int main(int argc, char** argv) {
  ropewalk::ShareFreedMemory();
  std::vector<ropewalk::Command> commands = ropewalk::ClientCommands(ropewalk::StartLocalServer);
  commands.insert(commands.begin(), ropewalk::ServeCommand());
  commands.push_back(ropewalk::QuantizeCommand());
  commands.push_back(ropewalk::InspectCommand());
  commands.push_back(ropewalk::PerplexityCommand());
  commands.push_back(ropewalk::DoctorCommand());
  return ropewalk::RunCommandLine(commands, argc, argv);
}
