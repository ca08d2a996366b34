"""From a cell's ranks to its verdict, its reading and its rows in the tables."""
