import re
import unicodedata


def slugify(text):
    plain = "".join(char for char in unicodedata.normalize("NFD", text) if not unicodedata.combining(char))
    return re.sub("[^a-z0-9]+", "-", plain.lower()).strip("-")
