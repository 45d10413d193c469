#include <memory>

#include "tests/simt/simulator.h"

namespace ropewalk::tensor {

std::shared_ptr<void> SecondSimulatedDevice() {
  simt::SetDeviceCount(2);
  return {new int, [](const int* token) {
            simt::SetDeviceCount(1);
            delete token;
          }};
}

}  // namespace ropewalk::tensor
