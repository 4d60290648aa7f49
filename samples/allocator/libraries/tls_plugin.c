/* A plugin with thread-local data, which the loader allocates on each thread's first use. */
static __thread char scratch[512];

char* plugin_scratch(void) { return scratch; }
