"""Tunes a server. A study is one copy of it with one setting, and the sweep's own runs against that copy.

space    the settings that can be tried
studies  the studies so far, and the setting that leads
review   when a study has shown enough
moves    which setting to try next
confirm  fresh trials of the leader against the present settings
choose   the next study, within the budget
result   the recommendation, and the table of settings
"""
