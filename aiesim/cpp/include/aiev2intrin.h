// The intrinsics are declared in every file already.
#pragma once

#include "aiesim/compiler.hpp"
