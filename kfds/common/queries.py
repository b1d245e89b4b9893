"""The texts by which the method `query` chooses."""

QUERY = "query"  # the method, a table's role, and the metadata field that holds a clip's text
ALL_CLASSES = "@classes"  # as --param text: the names of all the classes
MAX_QUERY_CHARACTERS = 10_000
FROM_LABEL = (
    "A query must not come from the label, which would then choose the frames of test clips. "
    f"--param text={ALL_CLASSES} keeps the frames that match any class."
)
