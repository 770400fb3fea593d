"""Data in, HTML out. The same views make the report files and the dashboard's pages.

requests     a run's per-request records, binned as they stream past
answer       the answer in a sentence or two, for pages and for the commands
job, sweep, comparison, ranking, listing     one `View` each: a template, and what it shows
plots        Plotly figures as plain data; the browser draws them
page         a View as a file that stands alone, or as a page of the dashboard
words        how figures and metrics are written
"""
