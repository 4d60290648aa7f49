include_directories(..)
mpiwhy_mpi_samples(habits.c)
mpiwhy_sample_programs(alternate_stacks.c clears_environment.c own_handlers.c stuck_loader.c)
