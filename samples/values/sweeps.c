/* A library whose variable the program refers to. The loader then uses the program's copy. */
int sweeps_done = 5;

void sweep(int* result) { *result = ++sweeps_done; }
