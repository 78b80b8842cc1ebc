"""`tilewright profile`. Each process of the program records its launches and saves them; the command then reports.

In the program:  watch_tilewright.py and watch_triton.py tell recorder.py of each launch. It takes the GPU's time with
                 stopwatch.py, and summaries of the results with sketches.py.
Between the two: records.py.
In the command:  command.py runs the program; comparison.py, limits.py, report.py and trace.py read the records.
"""
