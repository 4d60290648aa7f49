/* A plugin that hands out memory and takes it back, with whatever malloc it ends up with. */
#include <stdlib.h>

void* plugin_allocate(size_t size) { return malloc(size); }

/* When optimized, this is a tail call and leaves no frame. */
void plugin_release(void* block) { free(block); }
