/* What importer.c imports. */
int level = 7;

int scaled(int value) { return value * FACTOR; }
