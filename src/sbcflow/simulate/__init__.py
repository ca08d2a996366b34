"""The sources of datasets: a function, a program, a folder, a posterior or observed data."""
