// A program whose work is all in a shared library.
int LibraryMain();

int main() { return LibraryMain(); }
