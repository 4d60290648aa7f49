add_library(mpiwhy-watch SHARED
  alternate_stack.cpp children.cpp endings.cpp libraries.cpp link.cpp signals.cpp
  ../common/loaded_modules.cpp)
mpiwhy_preload_library(mpiwhy-watch)
