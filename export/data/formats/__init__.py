"""One reader per label format. Each fills a `LabelFile` from parsed content and opens no file."""
