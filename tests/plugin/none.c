/* A shared library that is no plugin. */
int not_a_plugin = 1;
