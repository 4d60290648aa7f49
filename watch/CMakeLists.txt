add_library(mpiwhy-watch SHARED
  children.cpp endings.cpp link.cpp signals.cpp ${PROJECT_SOURCE_DIR}/recorder/loaded_modules.cpp)
mpiwhy_preload_library(mpiwhy-watch)
