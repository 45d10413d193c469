// Goes with the last include of it.
#pragma once

#include "base/task_pool.h"

namespace ropewalk {
using WorkerPool = TaskPool;
}
