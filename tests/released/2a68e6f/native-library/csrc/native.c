enum { ROWS = 20 };
